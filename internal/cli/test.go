package cli

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/wasmrouter/wasmrouter/internal/app"
	"github.com/wasmrouter/wasmrouter/internal/jsonl"
	"github.com/wasmrouter/wasmrouter/internal/routetest"
	"github.com/wasmrouter/wasmrouter/internal/terminal"
)

func testCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "test CONFIG",
		Short: "Run a config's routes on sample messages, with no broker",
		Long: "Run the test blocks of a config, with no broker.\n" +
			"With --show, run one route on the messages from stdin instead, and print where each goes.",
		Args: arguments(1, 1),
	}
	showing := command.Flags().Bool("show", false, "print what becomes of the messages on stdin, one JSON object a line")
	route := command.Flags().String("route", "", "only the route of this `NAME`")
	command.RunE = func(command *cobra.Command, args []string) error {
		router, err := load(command, args[0], warningLogger(command))
		if err != nil {
			return err
		}
		defer router.Close()
		if *showing {
			return showOutcomes(command, router, *route)
		}
		return runTests(command, router, *route)
	}
	return command
}

func runTests(command *cobra.Command, router *app.App, route string) error {
	out, passed, failed := command.OutOrStdout(), 0, 0
	for _, test := range router.Config().Tests {
		if route != "" && test.Route.Name != route {
			continue
		}
		differences := routetest.Run(test, router.Preview(test.Route))
		if len(differences) == 0 {
			passed++
			fmt.Fprintf(out, "ok    %s\n", terminal.Quote(test.Name))
			continue
		}
		failed++
		fmt.Fprintf(out, "FAIL  %s\n", terminal.Quote(test.Name))
		for _, difference := range differences {
			fmt.Fprintf(out, "      %s\n", terminal.Quote(difference))
		}
	}
	switch {
	case failed > 0:
		return fmt.Errorf("%d of %s failed", failed, plural(passed+failed, "test"))
	case passed == 0:
		return errors.New("there is no test to run. Use --show to see what becomes of the messages on stdin, or add a block such as:\n" +
			"  test \"NAME\" {\n    route = \"ROUTE\"\n    input = [{ body = \"in\" }]\n    expect \"BROKER/QUEUE\" { messages = [{ body = \"out\" }] }\n  }")
	}
	return nil
}

func showOutcomes(command *cobra.Command, router *app.App, name string) error {
	route, err := router.Config().RouteNamed(name)
	if err != nil {
		return fmt.Errorf("with --route, %w", err)
	}
	preview, out := router.Preview(route), bufio.NewWriter(command.OutOrStdout())
	for line, err := range jsonl.Lines(flushingReader{command.InOrStdin(), out}) {
		if err != nil {
			return cmp.Or(out.Flush(), err)
		}
		outcomes := preview(line.Message)
		if len(outcomes) == 0 {
			fmt.Fprintf(command.ErrOrStderr(), "line %d is dropped\n", line.Number)
		}
		for _, outcome := range outcomes {
			if err := printJSON(out, outcome); err != nil {
				return err
			}
		}
	}
	return out.Flush()
}
