package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/wasmrouter/wasmrouter/store/local"
)

func storeCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "store",
		Short: "Look after a stopped router's store",
		Args:  cobra.NoArgs,
		RunE:  func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(storeInspectCommand(), storeExportCommand(), storeMoveCommand())
	return command
}

// onStore makes a command's work of something to do with the store that its argument names.
func onStore(do func(*cobra.Command, local.Options) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		return do(command, local.Options{Dir: args[0], Logger: warningLogger(command)})
	}
}

func storeInspectCommand() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use:   "inspect DIR",
		Short: "Show what each route and destination has in the store",
		Args:  arguments(1, 1),
		RunE: onStore(func(command *cobra.Command, store local.Options) error {
			summary, err := local.Summarize(store)
			switch {
			case err != nil:
				return err
			case asJSON:
				return printStoreJSON(command.OutOrStdout(), summary)
			default:
				return printStoreTable(command.OutOrStdout(), summary)
			}
		}),
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}

func printStoreTable(out io.Writer, summary local.Summary) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "Format %d, %s on disk, %s.\n", summary.Format, humanize.IBytes(uint64(summary.DiskBytes)), plural(len(summary.Routes), "route"))
	if len(summary.Routes) > 0 {
		fmt.Fprintln(table, "\nROUTE\tSIZE\tTO\tPENDING\tHELD\tHELD UNITS\tIN DOUBT")
	}
	for _, route := range summary.Routes {
		for _, to := range route.Destinations {
			inDoubt := "no"
			if to.InDoubt {
				inDoubt = "yes"
			}
			fmt.Fprintf(table, "%s\t%s\t%s\t%d\t%d\t%d\t%s\n",
				route.Name, humanize.IBytes(uint64(route.Bytes)), to.Destination, to.Entries, to.Parked, to.HeldUnits, inDoubt)
		}
	}
	return table.Flush()
}

func printStoreJSON(out io.Writer, summary local.Summary) error {
	type destination struct {
		Name      string `json:"name"`
		Pending   int    `json:"pending"`
		Held      int    `json:"held"`
		HeldUnits int    `json:"held_units"`
		InDoubt   bool   `json:"in_doubt"`
	}
	type route struct {
		Name         string        `json:"name"`
		Bytes        int64         `json:"bytes"`
		Destinations []destination `json:"destinations"`
	}
	report := struct {
		Format    int     `json:"format"`
		DiskBytes int64   `json:"disk_bytes"`
		Routes    []route `json:"routes"`
	}{summary.Format, summary.DiskBytes, []route{}}
	for _, stored := range summary.Routes {
		destinations := []destination{}
		for _, to := range stored.Destinations {
			destinations = append(destinations, destination{to.Destination, to.Entries, to.Parked, to.HeldUnits, to.InDoubt})
		}
		report.Routes = append(report.Routes, route{stored.Name, stored.Bytes, destinations})
	}
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(report)
}

func storeMoveCommand() *cobra.Command {
	var from, to local.Selection
	command := &cobra.Command{
		Use:   "move DIR --route R [--to D] [--new-route R2] [--new-to D2]",
		Short: "Give the messages of a renamed route or destination to its new name",
		Args:  arguments(1, 1),
		RunE: onStore(func(command *cobra.Command, store local.Options) error {
			if err := local.Move(store, from, to); err != nil {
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
