package app

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/config"
	"github.com/wasmrouter/wasmrouter/internal/userdir"
	"github.com/wasmrouter/wasmrouter/store/jetstream"
	"github.com/wasmrouter/wasmrouter/store/local"
)

const (
	// surveyPatience is how long a start or a reload waits to learn what a shared store holds.
	surveyPatience = 10 * time.Second
	// surveyInterval is how often a running router looks for messages that nobody will send.
	surveyInterval = 10 * time.Minute
)

// survey lists the backlogs of the routes that it is asked about, in a store on a broker.
func (a *App) survey(ctx context.Context, block *config.Store, asks func(jetstream.Route) bool) (backlogs []local.Backlog, err error) {
	admin, err := jetstream.OpenAdmin(ctx, SharedStoreOptions(block, a.logger))
	if err != nil {
		return nil, err
	}
	defer admin.Close()
	routes, err := admin.Routes(ctx)
	if err != nil {
		return nil, err
	}
	for _, route := range routes {
		if !asks(route) {
			continue
		}
		summary, err := admin.Summarize(ctx, route.Name)
		if err != nil {
			return backlogs, err
		}
		for _, to := range summary.Destinations {
			if !to.IsEmpty() {
				backlogs = append(backlogs, local.Backlog(to))
			}
		}
	}
	return backlogs, nil
}

// reportAbandoned logs the backlogs that this config would not send, but for other routes that are
// running. They may be those of another config, whose router is only down, so they are no reason to stop.
func (a *App) reportAbandoned(ctx context.Context, loaded *config.Config) {
	// It looks again soon at first, since replicas with the old config may be about to stop.
	for wait := time.Duration(0); ; wait = min(max(2*wait, surveyPatience), surveyInterval) {
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return
		}
		// The routes say so if the store cannot be reached.
		backlogs, _ := a.survey(ctx, loaded.Store, func(stored jetstream.Route) bool {
			return len(stored.Replicas) == 0 || routeNamed(loaded, stored.Name) != nil
		})
		for _, backlog := range backlogs {
			if !sharesQueue(routeNamed(loaded, backlog.Route), backlog.Destination) {
				a.logger.Error("the store has messages that this config will not send; put back their route or destination, or use `router store move` or `router store export`",
					"route", backlog.Route, "to", backlog.Destination, "messages", backlog.Entries)
			}
		}
	}
}

// sharesQueue reports whether a route, which may be nil, sends to a destination from a store on a broker.
func sharesQueue(route *config.Route, destination string) bool {
	return route != nil && route.Partitions > 0 && slices.ContainsFunc(route.To, func(to *config.To) bool { return to.Name == destination })
}

func isSameStore(a, b *config.Store) bool {
	return a.IsShared() && b.IsShared() && a.Name == b.Name && a.Broker.SharesServer(b.Broker)
}

// checkSharedStore refuses a reload that would leave messages of this router's routes behind.
func (a *App) checkSharedStore(next *config.Config) error {
	current := a.config
	if !current.Store.IsShared() {
		return nil
	}
	stays := isSameStore(current.Store, next.Store)
	var shrinking []string
	for _, route := range current.Routes {
		isDropped := func(to *config.To) bool { return !stays || !sharesQueue(routeNamed(next, route.Name), to.Name) }
		if route.Partitions > 0 && slices.ContainsFunc(route.To, isDropped) {
			shrinking = append(shrinking, route.Name)
		}
	}
	if len(shrinking) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), surveyPatience)
	defer cancel()
	backlogs, err := a.survey(ctx, current.Store, func(route jetstream.Route) bool { return slices.Contains(shrinking, route.Name) })
	switch {
	case err != nil:
		return fmt.Errorf("cannot tell whether the config would strand stored messages of route %q; try again, or restart with it: %w", shrinking[0], err)
	case !stays && len(backlogs) > 0:
		return errLeftBehind(backlogs[0])
	}
	return stranded(next, next.Path, backlogs)
}

// sharedStoreNote is what a config last kept in a store on a broker.
type sharedStoreNote struct {
	Name            string
	Servers, Routes []string
}

func (a *App) sharedStoreFile() []string {
	return []string{"shared-stores", bridge.KeyOf(a.config.Path).String()}
}

func (a *App) noteSharedStore(loaded *config.Config) {
	var note sharedStoreNote
	if store := loaded.Store; store.IsShared() {
		note.Name, note.Servers = store.Name, store.Broker.Servers()
		for _, route := range loaded.Routes {
			if route.Partitions > 0 {
				note.Routes = append(note.Routes, route.Name)
			}
		}
	} else if _, err := userdir.Read(a.sharedStoreFile()...); err != nil {
		return
	}
	text, _ := json.Marshal(note)
	_, _ = userdir.Write(string(text), a.sharedStoreFile()...) // a container has nowhere to keep it
}

// checkFormerSharedStore looks for messages in the store on a broker that the config last
// ran with, if it no longer does. Only a broker that the config still has can be asked.
func (a *App) checkFormerSharedStore() error {
	var last sharedStoreNote
	if text, _ := userdir.Read(a.sharedStoreFile()...); json.Unmarshal([]byte(text), &last) != nil || len(last.Routes) == 0 {
		return nil
	}
	wasUsed := func(broker *config.Broker) bool {
		return broker.Protocol == config.NATS && slices.ContainsFunc(broker.Servers(), func(server string) bool { return slices.Contains(last.Servers, server) })
	}
	if store := a.config.Store; store.IsShared() && store.Name == last.Name && wasUsed(store.Broker) {
		return nil
	}
	const unknown = "the config no longer names the store that it last ran with; any messages that are left there will not be sent"
	at := slices.IndexFunc(a.config.Brokers, wasUsed)
	if at < 0 {
		a.logger.Warn(unknown, "store", last.Name, "servers", last.Servers)
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), surveyPatience)
	defer cancel()
	former := &config.Store{Name: last.Name, Broker: a.config.Brokers[at]}
	backlogs, err := a.survey(ctx, former, func(route jetstream.Route) bool { return slices.Contains(last.Routes, route.Name) })
	if len(backlogs) > 0 {
		return fmt.Errorf("the store %q on broker %q has %s, and the config no longer uses that store.\n"+
			"Put back its store block until it has drained, or until you have taken the messages out with:\n  router store export %s --route %s --remove --output NEW_FILE",
			last.Name, former.Broker.Name, describe(backlogs[0]), shellWord(a.path), shellWord(backlogs[0].Route))
	} else if err != nil {
		a.logger.Warn(unknown, "store", last.Name, "servers", last.Servers, "reason", err)
	}
	return nil
}
