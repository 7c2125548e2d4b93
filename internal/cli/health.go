package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/wasmrouter/wasmrouter/internal/admin"
)

func healthCommand() *cobra.Command {
	command := &cobra.Command{Use: "health", Short: "Exit 0 if the router is alive, for a container's health check", Args: arguments(0, 0)}
	address := adminFlag(command)
	ready := command.Flags().Bool("ready", false, "exit 0 only if every route can take messages")
	command.RunE = func(command *cobra.Command, _ []string) error {
		client, err := admin.NewClient(*address, "")
		if err != nil {
			return err
		}
		if err := client.Health(command.Context(), *ready); err != nil {
			return err
		}
		_, err = fmt.Fprintln(command.OutOrStdout(), "ok")
		return err
	}
	return command
}
