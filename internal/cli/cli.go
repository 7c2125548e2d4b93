// Package cli is the router's command line.
package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"regexp"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/wasmrouter/wasmrouter/internal/app"
	"github.com/wasmrouter/wasmrouter/internal/terminal"
)

// Main runs the command that os.Args name, and returns the exit code.
func Main() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// A second signal ends the drain, but not at once: some supervisors signal both the process and its group.
	context.AfterFunc(ctx, func() { time.AfterFunc(500*time.Millisecond, stop) })

	root := newRoot()
	root.SetOut(terminal.Escaping(os.Stdout))
	root.SetErr(terminal.Escaping(os.Stderr))
	if err := root.ExecuteContext(ctx); err != nil {
		root.PrintErrln("router:", urlLogin.ReplaceAllString(err.Error(), "://(hidden)@"))
		if chosen, ok := errors.AsType[exitError](err); ok {
			return chosen.code
		}
		return 1
	}
	return 0
}

// urlLogin finds the login of a URL that was given in the place of a command, a file or a flag's value.
var urlLogin = regexp.MustCompile(`://[^\s/:]*:\S*@`)

// exitError is an error with an exit code other than 1.
type exitError struct {
	code int
	error
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:           "router",
		Short:         "Move messages between AMQP 1.0, STOMP, NATS and HTTP, in order and without loss",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(usageError)
	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Running:", []*cobra.Command{demoCommand(), initCommand(), withVariables(checkCommand()), withVariables(explainCommand()), withVariables(probeCommand()), withVariables(runCommand()), versionCommand()}},
		{"Messages and filters:", []*cobra.Command{sendCommand(), receiveCommand(), selectCommand(), filterCommand(), withVariables(testCommand())}},
		{"Operating:", []*cobra.Command{statusCommand(), pauseCommand(), resumeCommand(), heldCommand(), replayCommand(), storeCommand(), healthCommand()}},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		for _, command := range group.commands {
			command.GroupID = group.title
			root.AddCommand(command)
		}
	}
	return root
}

func usageError(command *cobra.Command, err error) error {
	if unknown, isUnknown := errors.AsType[*pflag.NotExistError](err); isUnknown && unknown.GetSpecifiedShortnames() != "" {
		err = fmt.Errorf("unknown flag -%s", unknown.GetSpecifiedName()) // the rest of -pSECRET is left out
	}
	return fmt.Errorf("%w\nUsage: %s", err, command.UseLine())
}

// arguments accepts from least to most arguments.
func arguments(least, most int) cobra.PositionalArgs {
	return func(command *cobra.Command, given []string) error {
		switch {
		case len(given) < least:
			return usageError(command, fmt.Errorf("%s needs more arguments", command.Name()))
		case len(given) > most:
			return usageError(command, fmt.Errorf("%s has too many arguments", command.Name()))
		}
		return nil
	}
}

// group is a command that only has others under it. Cobra would answer an unknown one with help, and exit 0.
func group(name, summary string) *cobra.Command {
	return &cobra.Command{Use: name, Short: summary, Args: cobra.NoArgs, RunE: func(command *cobra.Command, _ []string) error { return command.Help() }}
}

// withVariables gives a command that loads a config the flag --var.
func withVariables(command *cobra.Command) *cobra.Command {
	command.Flags().StringArray("var", nil, "set a variable of the config: `NAME=VALUE`")
	return command
}

// load loads the config at path, with the command's variables.
func load(command *cobra.Command, path string, logger *slog.Logger) (*app.App, error) {
	variables, err := command.Flags().GetStringArray("var")
	if err != nil {
		return nil, err
	}
	return app.Load(command.Context(), path, logger, variables...)
}

// warningLogger is for commands whose own output says what went well.
func warningLogger(command *cobra.Command) *slog.Logger {
	return slog.New(slog.NewTextHandler(command.ErrOrStderr(), &slog.HandlerOptions{Level: slog.LevelWarn}))
}

// plural is a count with its noun, which takes an s.
func plural[Count int | int64](count Count, noun string) string {
	if count == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", count, noun)
}
