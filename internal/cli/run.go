package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/url"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/wasmrouter/wasmrouter/internal/admin"
	"github.com/wasmrouter/wasmrouter/internal/app"
	"github.com/wasmrouter/wasmrouter/internal/footprint"
	"github.com/wasmrouter/wasmrouter/internal/version"
)

func runCommand() *cobra.Command {
	var logging logOptions
	command := &cobra.Command{
		Use:   "run CONFIG",
		Short: "Run the routes of a config file or folder",
		Long: "Run the routes of a config file or folder until SIGTERM or Ctrl-C.\n" +
			"The router then finishes the messages that it has taken, for drain_timeout at most.\n" +
			"It reloads the config on SIGHUP, and when one of its files changes.",
		Args: arguments(1, 1),
	}
	untilEmpty := command.Flags().Bool("until-empty", false, "stop once the sources are empty; exit 0 only if everything is confirmed and nothing is held")
	command.Flags().TextVar(&logging.level, "log-level", slog.LevelInfo, "the least `LEVEL` to log: debug, info, warn or error")
	command.Flags().StringVar(&logging.format, "log-format", "text", "the log's `FORMAT`: text or json")
	command.RunE = func(command *cobra.Command, args []string) (err error) {
		logger, err := logging.logger(command.ErrOrStderr())
		if err != nil {
			return err
		}
		reloads := make(chan os.Signal, 1)
		signal.Notify(reloads, syscall.SIGHUP) // from now, as the default would end the process
		defer signal.Stop(reloads)
		signal.Ignore(syscall.SIGPIPE) // a log whose reader has gone must not end the routes with no drain
		_ = footprint.Trim()           // so that compiling filters does not come on top; run logs a failure
		router, err := load(command, args[0], logger)
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, router.Close()) }()
		server, err := start(router, logger)
		if err != nil {
			return err
		}
		defer server.Close()
		if *untilEmpty {
			return runUntilEmpty(command, router, logger)
		}
		return run(command.Context(), router, reloads, logger)
	}
	return command
}

func start(router *app.App, logger *slog.Logger) (*admin.Server, error) {
	if err := router.Start(); err != nil {
		return nil, err
	}
	return admin.Serve(admin.Options{
		Listen: router.Config().Admin.Listen, Token: func() string { return router.Config().Admin.Token },
		Pipelines: router.Pipelines, FilterCounters: router.FilterCounters, ReloadError: router.ReloadError,
		Version: version.String(), Logger: logger,
	})
}

func run(ctx context.Context, router *app.App, reloads <-chan os.Signal, logger *slog.Logger) error {
	logger.Info("running", "routes", len(router.Config().Routes), "version", version.String())
	defer context.AfterFunc(ctx, func() { logger.Info("stopping") })()
	if err := footprint.Trim(); err != nil {
		logger.Debug("start-up code stays mapped", "reason", err)
	}
	err := router.Run(ctx, reloads)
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
	options := &slog.HandlerOptions{Level: o.level, ReplaceAttr: spellAddresses}
	switch o.format {
	case "text":
		return slog.New(slog.NewTextHandler(out, options)), nil
	case "json":
		return slog.New(slog.NewJSONHandler(out, options)), nil
	default:
		return nil, fmt.Errorf("--log-format is text or json, not %q", o.format)
	}
}

// spellAddresses keeps the JSON handler from writing out an address field by field.
func spellAddresses(_ []string, attribute slog.Attr) slog.Attr {
	switch address := attribute.Value.Any().(type) {
	case *url.URL:
		attribute.Value = slog.StringValue(address.Redacted())
	case net.Addr:
		attribute.Value = slog.StringValue(address.String())
	}
	return attribute
}
