package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/wasmrouter/wasmrouter/config"
	"github.com/wasmrouter/wasmrouter/internal/app"
	"github.com/wasmrouter/wasmrouter/store/jetstream"
	"github.com/wasmrouter/wasmrouter/store/local"
)

// keptStore is a local store or one on a broker.
type keptStore interface {
	report(ctx context.Context) (storeReport, error)
	export(ctx context.Context, job local.Exporting) error
	move(ctx context.Context, from, to local.Selection) error
}

// onStore makes a command's work of something to do with the store that its argument names.
func onStore(do func(*cobra.Command, keptStore) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		path, logger := args[0], warningLogger(command)
		if !isConfig(path) {
			return do(command, folderStore{Dir: path, Logger: logger})
		}
		variables, err := command.Flags().GetStringArray("var")
		if err != nil {
			return err
		}
		loaded, err := config.Load(path, variables...)
		switch {
		case err != nil:
			return err
		case loaded.Store == nil:
			return fmt.Errorf("%s has no store block", path)
		case loaded.Store.IsLocal():
			return do(command, folderStore{Dir: loaded.Store.Dir, Logger: logger})
		}
		admin, err := jetstream.OpenAdmin(command.Context(), app.SharedStoreOptions(loaded.Store, logger))
		if err != nil {
			return err
		}
		defer admin.Close()
		return do(command, brokerStore{admin, loaded})
	}
}

// isConfig tells a config from a store's folder, which has no .hcl file.
func isConfig(path string) bool {
	if info, err := os.Stat(path); err == nil && !info.IsDir() {
		return true
	}
	isHCL := func(name string) bool { return strings.EqualFold(filepath.Ext(name), ".hcl") }
	entries, _ := os.ReadDir(path) // whoever opens it says what is wrong
	return isHCL(path) || slices.ContainsFunc(entries, func(entry os.DirEntry) bool { return isHCL(entry.Name()) })
}

type folderStore local.Options

func (s folderStore) report(context.Context) (storeReport, error) {
	summary, err := local.Summarize(local.Options(s))
	report := storeReport{Format: summary.Format, DiskBytes: summary.DiskBytes, Routes: []routeReport{}}
	for _, stored := range summary.Routes {
		route := routeReport{Name: stored.Name, Bytes: stored.Bytes, Destinations: []backlogReport{}}
		for _, to := range stored.Destinations {
			route.add(to)
		}
		report.Routes = append(report.Routes, route)
	}
	return report, err
}

func (s folderStore) export(ctx context.Context, job local.Exporting) error {
	return local.Export(ctx, local.Options(s), job)
}

func (s folderStore) move(_ context.Context, from, to local.Selection) error {
	return local.Move(local.Options(s), from, to)
}

type brokerStore struct {
	*jetstream.Admin
	config *config.Config
}

func (s brokerStore) report(ctx context.Context) (storeReport, error) {
	report := storeReport{Name: s.config.Store.Name, Routes: []routeReport{}}
	routes, err := s.Routes(ctx)
	for _, stored := range routes {
		summary, err := s.Summarize(ctx, stored.Name)
		if err != nil {
			return report, err
		}
		route := routeReport{
			Name: stored.Name, Bytes: summary.Bytes, Destinations: []backlogReport{},
			Stream: summary.Stream, Partitions: summary.Partitions, Replicas: stored.Replicas,
		}
		for _, to := range summary.Destinations {
			route.add(local.Backlog(to))
		}
		report.Routes = append(report.Routes, route)
	}
	return report, err
}

func (s brokerStore) export(ctx context.Context, job local.Exporting) error {
	switch {
	case job.Route != "":
		if err := s.checkRoute(ctx, job.Route); err != nil {
			return err
		}
		return s.Export(ctx, job.Route, job.Destination, job.Write, job.Secure)
	case job.Secure != nil || job.Destination != "":
		return errors.New("other configs may have routes in a store on a broker, so name the route with --route")
	}
	routes, err := s.Routes(ctx)
	for _, route := range routes {
		if err := s.Export(ctx, route.Name, "", job.Write, nil); err != nil {
			return err
		}
	}
	return err
}

func (s brokerStore) move(ctx context.Context, from, to local.Selection) error {
	switch {
	case from.Route == "":
		return errors.New("name the route to move with --route")
	case from.Destination == "" && to.Destination != "":
		return errors.New("--new-to needs --to, the destination to rename")
	}
	if err := s.checkRoute(ctx, from.Route); err != nil {
		return err
	}
	return s.Move(ctx, from.Route, from.Destination, to.Route, to.Destination)
}

func (s brokerStore) checkRoute(ctx context.Context, name string) error {
	routes, err := s.Routes(ctx)
	var names []string
	for _, route := range routes {
		names = append(names, route.Name)
	}
	if err == nil && !slices.Contains(names, name) {
		return fmt.Errorf("the store has no route %q. It has %q", name, names)
	}
	return err
}
