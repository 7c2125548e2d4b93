package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net/url"
	"os"

	"github.com/spf13/cobra"

	"github.com/wasmrouter/wasmrouter/config"
	"github.com/wasmrouter/wasmrouter/internal/admin"
)

// adminCall is what a command needs to call a running router.
type adminCall struct {
	*cobra.Command
	client *admin.Client
	// query has the route, unit and destination that the command line names.
	query  url.Values
	asJSON bool
}

// operating makes a command of a call. Its arguments are a route and then a unit.
func operating(command *cobra.Command, run func(adminCall) error) *cobra.Command {
	flags := command.Flags()
	address := adminFlag(command)
	token := flags.String("token", "", "the admin token, if the config sets one (better, set "+admin.TokenVariable+")")
	asJSON := flags.Bool("json", false, "print the answer as JSON")
	command.RunE = func(command *cobra.Command, args []string) error {
		client, err := admin.NewClient(*address, cmp.Or(*token, os.Getenv(admin.TokenVariable)))
		if err != nil {
			return err
		}
		call := adminCall{Command: command, client: client, query: url.Values{}, asJSON: *asJSON}
		for i, argument := range args {
			call.query.Set([]string{"route", "unit"}[i], argument)
		}
		if to := flags.Lookup("to"); to != nil && to.Changed {
			if to.Value.String() == "" {
				return usageError(command, errors.New("--to is empty; to mean all, leave it out"))
			}
			call.query.Set("to", to.Value.String())
		}
		return run(call)
	}
	return command
}

func adminFlag(command *cobra.Command) *string {
	return command.Flags().String("admin", cmp.Or(os.Getenv("ROUTER_ADMIN"), config.DefaultAdmin), "the router's admin `URL` (or set ROUTER_ADMIN)")
}

func withDestinationFlag(command *cobra.Command) *cobra.Command {
	command.Flags().String("to", "", "only the destination of this `NAME`")
	return command
}

// show makes a call, and prints the answer as JSON or with print.
func show[Answer admin.Status | admin.Held](call adminCall, method, path string, print func(io.Writer, Answer) error) error {
	answer, err := admin.Call[Answer](call.Context(), call.client, method, path, call.query)
	switch {
	case err != nil:
		return err
	case call.asJSON:
		return printJSON(call.OutOrStdout(), answer)
	default:
		return print(call.OutOrStdout(), answer)
	}
}

func printJSON[Value any](out io.Writer, value Value) error {
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}
