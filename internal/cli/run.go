package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/wasmrouter/wasmrouter/internal/admin"
)

func runCommand() *cobra.Command {
	var logging logOptions
	command := &cobra.Command{
		Use:   "run CONFIG",
		Short: "Run the routes of a config file or folder",
		Long: "Run the routes of a config file or folder until SIGTERM or Ctrl-C.\n" +
			"The router then finishes the messages that it has taken, for drain_timeout at most.",
		Args: arguments(1, 1),
		RunE: func(command *cobra.Command, args []string) error {
			logger, err := logging.logger(command.ErrOrStderr())
			if err != nil {
				return err
			}
			return run(command, args[0], logger)
		},
	}
	command.Flags().TextVar(&logging.level, "log-level", slog.LevelInfo, "debug, info, warn or error")
	command.Flags().StringVar(&logging.format, "log-format", "text", "text or json")
	return command
}

func run(command *cobra.Command, path string, logger *slog.Logger) (err error) {
	ctx := command.Context()
	router, err := load(command, path, logger)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, router.Close()) }()
	if err := router.Start(); err != nil {
		return err
	}
	settings := router.Config().Admin
	server, err := admin.Serve(admin.Options{Listen: settings.Listen, Token: settings.Token, Pipelines: router.Pipelines, Logger: logger})
	if err != nil {
		return err
	}
	defer server.Close()
	logger.Info("running", "routes", len(router.Config().Routes))
	defer context.AfterFunc(ctx, func() { logger.Info("stopping") })()
	err = router.Run(ctx)
	for _, route := range router.Status() {
		for _, to := range route.Destinations {
			logger.Info("stopped", "route", route.Name, "to", to.Name, "sent", to.Sent, "dead_lettered", to.DeadLettered,
				"expired", to.Expired, "pending", to.Pending, "held_units", to.HeldUnits)
		}
	}
	return err
}

type logOptions struct {
	level  slog.Level
	format string
}

func (o logOptions) logger(out io.Writer) (*slog.Logger, error) {
	options := &slog.HandlerOptions{Level: o.level}
	switch o.format {
	case "text":
		return slog.New(slog.NewTextHandler(out, options)), nil
	case "json":
		return slog.New(slog.NewJSONHandler(out, options)), nil
	default:
		return nil, fmt.Errorf("--log-format is text or json, not %q", o.format)
	}
}
