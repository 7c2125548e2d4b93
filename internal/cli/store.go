package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/wasmrouter/wasmrouter/config"
	"github.com/wasmrouter/wasmrouter/internal/app"
	"github.com/wasmrouter/wasmrouter/internal/terminal"
	"github.com/wasmrouter/wasmrouter/store/local"
)

func storeCommand() *cobra.Command {
	command := group("store", "Look after a stopped router's store, given its folder or a config")
	for _, inner := range []*cobra.Command{storeInspectCommand(), storeExportCommand(), storeMoveCommand(), storeAdoptCommand()} {
		command.AddCommand(withVariables(inner))
	}
	return command
}

func storeInspectCommand() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use:   "inspect DIR|CONFIG",
		Short: "Show what each route and destination has in the store",
		Args:  arguments(1, 1),
		RunE: onStore(func(command *cobra.Command, store keptStore) error {
			report, err := store.report(command.Context())
			switch {
			case err != nil:
				return err
			case asJSON:
				return printJSON(command.OutOrStdout(), report)
			default:
				return report.print(command.OutOrStdout())
			}
		}),
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}

// storeReport is what inspect shows.
type storeReport struct {
	// Name is for a store on a broker, and the other two for a local one.
	Name      string        `json:"name,omitempty"`
	Format    int           `json:"format,omitempty"`
	DiskBytes int64         `json:"disk_bytes,omitempty"`
	Routes    []routeReport `json:"routes"`
}

type routeReport struct {
	Name         string          `json:"name"`
	Bytes        int64           `json:"bytes"`
	Destinations []backlogReport `json:"destinations"`
	Stream       string          `json:"stream,omitempty"`
	Partitions   int             `json:"partitions,omitempty"`
	Replicas     []string        `json:"replicas,omitempty"`
}

type backlogReport struct {
	Name      string `json:"name"`
	Pending   int    `json:"pending"`
	Held      int    `json:"held"`
	HeldUnits int    `json:"held_units"`
	InDoubt   bool   `json:"in_doubt"`
}

func (r *routeReport) add(to local.Backlog) {
	r.Destinations = append(r.Destinations, backlogReport{to.Destination, to.Entries, to.Parked, to.HeldUnits, to.InDoubt})
}

func (r storeReport) print(out io.Writer) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	if r.Name == "" {
		fmt.Fprintf(table, "Format %d, %s on disk, %s.\n", r.Format, humanize.IBytes(uint64(r.DiskBytes)), plural(len(r.Routes), "route"))
	} else {
		fmt.Fprintf(table, "Store %q, %s.\n", r.Name, plural(len(r.Routes), "route"))
	}
	if len(r.Routes) == 0 {
		return table.Flush()
	}
	fmt.Fprintln(table, "\nROUTE\tSIZE\tTO\tPENDING\tHELD\tHELD UNITS\tIN DOUBT")
	for _, route := range r.Routes {
		for _, to := range route.Destinations {
			inDoubt := "no"
			if to.InDoubt {
				inDoubt = "yes"
			}
			fmt.Fprintf(table, "%s\t%s\t%s\t%d\t%d\t%d\t%s\n", terminal.Quote(route.Name), humanize.IBytes(uint64(route.Bytes)), terminal.Quote(to.Name), to.Pending, to.Held, to.HeldUnits, inDoubt)
		}
	}
	if r.Name != "" {
		fmt.Fprintln(table, "\nROUTE\tSTREAM\tPARTITIONS\tREPLICAS")
		for _, route := range r.Routes {
			fmt.Fprintf(table, "%s\t%s\t%d\t%s\n", terminal.Quote(route.Name), route.Stream, route.Partitions, cmp.Or(terminal.Quote(strings.Join(route.Replicas, " ")), "none"))
		}
	}
	return table.Flush()
}

func storeMoveCommand() *cobra.Command {
	var from, to local.Selection
	command := &cobra.Command{
		Use:   "move DIR|CONFIG --route R [--to D] [--new-route R2] [--new-to D2]",
		Short: "Give the messages of a renamed route or destination to its new name",
		Args:  arguments(1, 1),
		RunE: onStore(func(command *cobra.Command, store keptStore) error {
			if err := store.move(command.Context(), from, to); err != nil {
				return err
			}
			if to.Destination != "" {
				fmt.Fprintf(command.OutOrStdout(), "Destination %q is now %q.\n", from.Destination, to.Destination)
			}
			if to.Route != "" {
				fmt.Fprintf(command.OutOrStdout(), "Route %q is now %q.\n", from.Route, to.Route)
			}
			return nil
		}),
	}
	command.Flags().StringVar(&from.Route, "route", "", "the route's name in the store")
	command.Flags().StringVar(&from.Destination, "to", "", "the destination's name in the store")
	command.Flags().StringVar(&to.Route, "new-route", "", "the route's new name")
	command.Flags().StringVar(&to.Destination, "new-to", "", "the destination's new name")
	return command
}

func storeAdoptCommand() *cobra.Command {
	var name string
	command := &cobra.Command{
		Use:   "adopt CONFIG --route R",
		Short: "Let a route send what was stored on a broker for other places under its names",
		Args:  arguments(1, 1),
		RunE: onStore(func(command *cobra.Command, store keptStore) error {
			shared, isShared := store.(brokerStore)
			if !isShared {
				return errors.New("a local store needs no adopting: it goes by the names of routes and destinations alone")
			}
			at := slices.IndexFunc(shared.config.Routes, func(route *config.Route) bool { return route.Name == name && route.Partitions > 0 })
			if at < 0 {
				return errors.New("name a stored route of the config with --route")
			}
			if err := shared.Adopt(command.Context(), name, app.Claim(shared.config, shared.config.Routes[at])); err != nil {
				return err
			}
			_, err := fmt.Fprintf(command.OutOrStdout(), "The stored messages of route %q will go where this config says.\n", name)
			return err
		}),
	}
	command.Flags().StringVar(&name, "route", "", "the route's name")
	return command
}
