package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/wasmrouter/wasmrouter/internal/admin"
	"github.com/wasmrouter/wasmrouter/internal/terminal"
	"github.com/wasmrouter/wasmrouter/router"
)

func heldCommand() *cobra.Command {
	command := group("held", "See and release the units that wait behind a failed message")
	show := operating(&cobra.Command{Use: "show ROUTE UNIT", Short: "Show why a unit is held, and its message", Args: arguments(2, 2)},
		func(call adminCall) error { return show(call, http.MethodGet, "held/show", printHeldMessages) })
	for _, inner := range []*cobra.Command{heldListCommand(), show, heldRetryCommand(), heldSkipCommand()} {
		command.AddCommand(withDestinationFlag(inner))
	}
	return command
}

func heldListCommand() *cobra.Command {
	command := &cobra.Command{Use: "list [ROUTE]", Short: "List the held units", Args: arguments(0, 1)}
	limit := command.Flags().Int("limit", admin.DefaultHeldLimit, "the most units to list")
	return operating(command, func(call adminCall) error {
		call.query.Set("limit", strconv.Itoa(*limit))
		return show(call, http.MethodGet, "held", func(out io.Writer, held admin.Held) error {
			if len(held.Elsewhere) > 0 {
				fmt.Fprintf(out, "This lists only this replica's partitions. Ask the others too: %s\n", terminal.Quote(strings.Join(held.Elsewhere, ", ")))
			}
			if len(held.Units) == 0 {
				_, err := fmt.Fprintln(out, "Nothing is held.")
				return err
			}
			table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
			fmt.Fprintln(table, "ROUTE\tTO\tUNIT\tMESSAGE\tWAITING\tFOR\tREASON")
			for _, unit := range held.Units {
				fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\t%s\n", terminal.Quote(unit.Route), heldWhere(unit), cmp.Or(terminal.Quote(unit.Unit), `""`),
					cmp.Or(terminal.Quote(unit.MessageID), "-"), heldBehind(unit), age(unit.Since), terminal.Quote(unit.Reason))
			}
			if len(held.Units) == *limit {
				fmt.Fprintln(table, "There may be more: raise --limit.")
			}
			return table.Flush()
		})
	})
}

func heldWhere(unit router.HeldUnit) string {
	return cmp.Or(terminal.Quote(unit.Destination), "(at the source)")
}

func heldBehind(unit router.HeldUnit) string {
	switch {
	case unit.HoldsRoute:
		return "the whole route"
	case unit.AtSource:
		return "its unit"
	default:
		return plural(unit.Messages, "message")
	}
}

func printHeldMessages(out io.Writer, held admin.Held) error {
	for _, unit := range held.Units {
		fmt.Fprintf(out, "to:      %s\nheld:    %s, for %s\nreason:  %s\n", heldWhere(unit), heldBehind(unit), age(unit.Since), terminal.Quote(unit.Reason))
		if unit.Message != nil {
			fmt.Fprint(out, "message: ")
			if err := printJSON(out, unit.Message); err != nil {
				return err
			}
		}
	}
	return nil
}

func heldRetryCommand() *cobra.Command {
	command := &cobra.Command{Use: "retry [ROUTE [UNIT]]", Short: "Try a held unit again now, or with --all every one", Args: arguments(0, 2)}
	all := command.Flags().Bool("all", false, "every held unit of the route, or of all routes")
	resend := command.Flags().Bool("resend-doubts", false, "with --all: also send again the messages that may have arrived")
	return operating(command, func(call adminCall) error {
		const said = "Trying again. `router held list` shows what fails again."
		if call.query.Has("unit") == *all {
			return usageError(command, errors.New("name a route and a unit, or give --all"))
		}
		if !*all {
			return show(call, http.MethodPost, "held/retry", say[admin.Held](said))
		}
		call.query.Set("resend_doubts", strconv.FormatBool(*resend))
		return show(call, http.MethodPost, "held/retry-all", say[admin.Status](said))
	})
}

func say[Answer any](text string) func(io.Writer, Answer) error {
	return func(out io.Writer, _ Answer) error {
		_, err := fmt.Fprintln(out, text)
		return err
	}
}

func heldSkipCommand() *cobra.Command {
	return operating(&cobra.Command{
		Use: "skip ROUTE UNIT", Short: "Print a held unit's failed message and discard it, so that the rest go on", Args: arguments(2, 2),
	}, skipHeld)
}

// skipHeld prints the message before it is discarded, since the output is then the only copy.
// Should the unit move on meanwhile and be held at another message, that is printed too.
func skipHeld(call adminCall) error {
	out := newKeptOutput(os.Stdout)
	printed := map[string]bool{}
	printNew := func(method, path string) (admin.Held, error) {
		held, err := admin.Call[admin.Held](call.Context(), call.client, method, path, call.query)
		if err != nil {
			return held, err
		}
		isNew := false
		for _, unit := range held.Units {
			if unit.Message == nil {
				continue
			}
			if key := unit.Destination + string(unit.Message.AppendJSON(nil)); !printed[key] {
				if printed[key], isNew = true, true; !call.asJSON {
					printMessage(out.Writer, unit.Message)
				}
			}
		}
		if call.asJSON && isNew {
			err = printJSON(out, held)
		}
		return held, cmp.Or(err, out.secure())
	}
	if _, err := printNew(http.MethodGet, "held/show"); err != nil {
		return fmt.Errorf("nothing is discarded: %w", err)
	}
	skipped, err := printNew(http.MethodPost, "held/skip")
	for _, unit := range skipped.Units {
		if !call.asJSON {
			fmt.Fprintf(call.ErrOrStderr(), "Discarded the message for %s.\n", heldWhere(unit))
		}
	}
	return err
}
