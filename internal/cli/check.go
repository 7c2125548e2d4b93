package cli

import (
	"fmt"

	"github.com/spf13/cobra"
)

func checkCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "check CONFIG",
		Short: "Check a config and start its filters, without connecting to any broker",
		Args:  arguments(1, 1),
		RunE: func(command *cobra.Command, args []string) error {
			router, err := load(command, args[0], warningLogger(command))
			if err != nil {
				return err
			}
			defer router.Close()
			if err := router.CheckStores(); err != nil {
				return err
			}
			loaded := router.Config()
			_, err = fmt.Fprintf(command.OutOrStdout(), "%s is valid: %s, %s.\n", args[0],
				plural(len(loaded.Brokers), "broker"), plural(len(loaded.Routes), "route"))
			return err
		},
	}
}
