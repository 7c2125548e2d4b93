package app

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/config"
	"github.com/wasmrouter/wasmrouter/internal/userdir"
	"github.com/wasmrouter/wasmrouter/store/local"
)

// openStore opens the config's store if none is open yet, and fails if the config would strand messages in it.
func (a *App) openStore(loaded *config.Config) error {
	if block := loaded.Store; block.IsLocal() && a.store == nil {
		store, err := local.Open(local.Options{Dir: block.Dir, MinFree: block.MinFree, Logger: a.logger})
		if err != nil {
			return err
		}
		a.mu.Lock()
		a.store, a.storeBlock = store, block
		a.mu.Unlock()
		if dir, err := filepath.Abs(block.Dir); err == nil {
			_, _ = userdir.Write(dir, a.lastStoreFile()...) // a store beside the config is found without it
		}
	}
	return a.checkOpenStore(loaded)
}

func (a *App) checkOpenStore(loaded *config.Config) error {
	if a.store == nil {
		return nil
	}
	backlogs, err := a.store.Backlogs()
	if !loaded.Store.IsLocal() && len(backlogs) > 0 {
		return errLeftBehind(backlogs[0])
	}
	return errors.Join(err, stranded(loaded, a.storeBlock.Dir, backlogs))
}

// CheckStores reports the stored messages that the config would strand. It
// cannot look into a store that is in use.
func (a *App) CheckStores() error {
	if err := a.checkFormerStores(); err != nil || !a.config.Store.IsLocal() {
		return err
	}
	backlogs, err := local.Inspect(a.config.Store.Dir)
	if errors.Is(err, local.ErrInUse) || errors.Is(err, local.ErrNoStore) {
		return nil
	}
	return errors.Join(err, stranded(a.config, a.config.Store.Dir, backlogs))
}

func (a *App) lastStoreFile() []string {
	return []string{"stores", bridge.KeyOf(a.config.Path).String()}
}

// checkFormerStores looks for messages in a store that the config no longer
// names: the one that it last ran with, or one beside it that has its routes.
func (a *App) checkFormerStores() error {
	last, _ := userdir.Read(a.lastStoreFile()...) // there may have been none
	beside, _ := os.ReadDir(a.config.Dir)
	dirs := []string{last}
	for _, entry := range beside {
		if entry.IsDir() {
			dirs = append(dirs, filepath.Join(a.config.Dir, entry.Name()))
		}
	}
	for _, dir := range dirs {
		if dir == "" || a.config.Store.IsLocal() && sameFolder(dir, a.config.Store.Dir) {
			continue
		}
		backlogs, _ := local.Inspect(dir) // most are no store, and one in use is another router's
		for _, backlog := range backlogs {
			if dir == last || routeNamed(a.config, backlog.Route) != nil {
				return fmt.Errorf("the store in %s has %s, and the config no longer uses that store.\n"+
					"Put back store { dir = %[1]q } until it has drained, or take the messages out with:\n  router store export %[3]s --route %[4]s --remove --output NEW_FILE",
					dir, describe(backlog), shellWord(dir), shellWord(backlog.Route))
			}
		}
	}
	return nil
}

func sameFolder(a, b string) bool {
	first, firstErr := os.Stat(a)
	second, secondErr := os.Stat(b)
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}

func routeNamed(loaded *config.Config, name string) *config.Route {
	if i := slices.IndexFunc(loaded.Routes, func(route *config.Route) bool { return route.Name == name }); i >= 0 {
		return loaded.Routes[i]
	}
	return nil
}

// stranded has a problem for each backlog of the config's own store that no route would send.
// store is how the store commands know it.
func stranded(loaded *config.Config, store string, backlogs []local.Backlog) error {
	var problems config.Problems
	for _, backlog := range backlogs {
		which := fmt.Sprintf("%s --route %s", shellWord(store), shellWord(backlog.Route))
		whichTo := which + " --to " + shellWord(backlog.Destination)
		export := fmt.Sprintf("To take them out: router store export %s --remove --output NEW_FILE", whichTo)
		var mend string
		at := loaded.Store.Range
		switch route := routeNamed(loaded, backlog.Route); {
		case route == nil:
			mend = fmt.Sprintf("There is no such route. If you renamed it: router store move %s --new-route NAME", which)
		case route.Reliability == config.Direct:
			at, mend = route.Range, "A direct route would pass them by. Keep the route's old reliability until they have gone"
		case !slices.ContainsFunc(route.To, func(to *config.To) bool { return to.Name == backlog.Destination }):
			at, mend = route.Range, fmt.Sprintf("The route has no such destination. If you changed it, give it name = %q, or run: router store move %s --new-to NAME",
				backlog.Destination, whichTo)
		default:
			continue
		}
		problems = append(problems, loaded.Problem(at, "This would strand "+describe(backlog), mend+"\n"+export))
	}
	return problems.OrNil()
}

func errLeftBehind(backlog local.Backlog) error {
	return fmt.Errorf("without its store the config would strand %s; keep the store until it has drained", describe(backlog))
}

func describe(backlog local.Backlog) string {
	return fmt.Sprintf("%d stored messages of route %q for %q", backlog.Entries, backlog.Route, backlog.Destination)
}

var plainWord = regexp.MustCompile(`^[\w./:@-]+$`)

// shellWord keeps a name one harmless word in a command that the user is to paste.
func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
