package cli

import (
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/wasmrouter/wasmrouter/message"
)

func replayCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "replay ROUTE",
		Short: "Take a route's dead letters back",
		Long: "Take a route's dead letters back. Each goes through the filters again, is not stopped as a duplicate,\n" +
			"and is sent only to the destination at which it failed.",
		Args: arguments(1, 1),
	}
	selection := command.Flags().String("select", "", "only the letters that match this JMS `selector`, which sees the router_ properties too")
	count := command.Flags().Int("count", 0, "at most this many")
	dryRun := command.Flags().Bool("dry-run", false, "print the letters that would be taken, and take none")
	return operating(command, func(call adminCall) error {
		if command.Flags().Changed("count") && *count <= 0 {
			return usageError(command, fmt.Errorf("--count must be 1 or more, not %d", *count))
		}
		if command.Flags().Changed("select") {
			if _, err := parseSelector(*selection); err != nil {
				return err
			}
			call.query.Set("select", *selection)
		}
		call.query.Set("count", strconv.Itoa(*count))
		call.query.Set("dry_run", strconv.FormatBool(*dryRun))
		out := call.OutOrStdout()
		result, err := call.client.Replay(call.Context(), call.query, func(letter *message.Message) error { return printJSON(out, letter) })
		switch {
		case err != nil && result.Replayed > 0:
			return fmt.Errorf("after replaying %s: %w", plural(result.Replayed, "dead letter"), err)
		case err != nil:
			return err
		case call.asJSON:
			err = printJSON(out, result)
		case *dryRun:
			fmt.Fprintf(call.ErrOrStderr(), "Would replay %s, and leave %d.\n", plural(result.Chosen, "dead letter"), result.Left)
		default:
			fmt.Fprintf(out, "Replayed %s, and left %d.\n", plural(result.Replayed, "dead letter"), result.Left)
		}
		if result.Orphaned > 0 {
			fmt.Fprintf(call.ErrOrStderr(), "%d of those left failed at a destination that the route no longer has; give a `to` its old name to replay them.\n", result.Orphaned)
		}
		if waiting := result.Chosen - result.Replayed; waiting > 0 && !*dryRun {
			return fmt.Errorf("%d more are not through yet and stay in the dead-letter queue, though they may still arrive; see `router status`", waiting)
		}
		return err
	})
}
