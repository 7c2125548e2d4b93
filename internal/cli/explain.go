package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/wasmrouter/wasmrouter/internal/explain"
)

func explainCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "explain CONFIG",
		Short: "Say what each route promises and why, without connecting to any broker",
		Args:  arguments(1, 1),
		RunE: func(command *cobra.Command, args []string) error {
			router, err := load(command, args[0], warningLogger(command))
			if err != nil {
				return err
			}
			defer router.Close()
			_, err = fmt.Fprint(command.OutOrStdout(), explain.Config(router.Config()))
			return err
		},
	}
}
