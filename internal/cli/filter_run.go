package cli

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"maps"
	"math"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/wasmrouter/wasmrouter/config"
	"github.com/wasmrouter/wasmrouter/filters"
	"github.com/wasmrouter/wasmrouter/internal/app"
	"github.com/wasmrouter/wasmrouter/internal/compress"
	"github.com/wasmrouter/wasmrouter/internal/jsonl"
	"github.com/wasmrouter/wasmrouter/internal/terminal"
	"github.com/wasmrouter/wasmrouter/message"
	"github.com/wasmrouter/wasmrouter/router"
	"github.com/wasmrouter/wasmrouter/wasm"
)

func filterRunCommand() *cobra.Command {
	var (
		settings string
		limits   wasm.Limits
		trial    = filterTrial{maxMessageSize: router.DefaultMaxMessageSize}
	)
	command := &cobra.Command{
		Use:   "run MODULE",
		Short: "Run a filter on the messages from stdin, and print what comes out",
		Long: "Run a filter on the messages from stdin, one JSON object a line, and print what comes out.\n" +
			"MODULE is a .wasm file, a filter's folder or builtin:NAME. A compressed body is inflated first, and printed plain.\n" +
			"Drops, failures, chosen destinations, logs and counters go to stderr. The exit code is 1 if a message failed.",
		Example: `  router filter run builtin:jsonid --config '{"path": "order.id"}' < orders.jsonl`,
		Args:    arguments(1, 1),
		RunE: func(command *cobra.Command, args []string) error {
			module, err := findModule(command, args[0])
			if err != nil {
				return err
			}
			// There is nothing to drain, and a read of stdin cannot be cancelled.
			signal.Reset(os.Interrupt, syscall.SIGTERM)
			trial.results, trial.notes = bufio.NewWriterSize(command.OutOrStdout(), 64<<10), command.ErrOrStderr()
			logger := slog.New(slog.NewTextHandler(&trial, &slog.HandlerOptions{Level: slog.LevelDebug}))
			host := app.NewFilterHost(command.Context(), logger)
			defer host.Close()
			trial.filter, err = host.Load(command.Context(), wasm.Spec{Name: args[0], Module: module, Config: []byte(settings), Limits: limits})
			if err != nil {
				return err
			}
			return trial.run(command.InOrStdin())
		},
	}
	flags := command.Flags()
	flags.StringVar(&settings, "config", "", "the filter's config, a `JSON` object")
	flags.DurationVar(&limits.Timeout, "timeout", 0, "running time for one message (default 1s, and 1s more for each MiB)")
	flags.DurationVar(&limits.StartTimeout, "start-timeout", 0, "running time to start an instance (default 10s)")
	flags.Func("max-memory", "`size` of an instance's memory (default 128MiB and 32 times the message)", sizeInto(&limits.Memory))
	flags.Func("max-output", "`size` of what is made of one message (default 64MiB and 4 times the message)", sizeInto(&limits.Output))
	flags.IntVar(&limits.Parts, "max-parts", 0, "parts of one split (default 100000)")
	flags.Func("max-message-size", "`size` of a body, once inflated (default 64MiB)", sizeInto(&trial.maxMessageSize))
	return command
}

func sizeInto(target *int) func(string) error {
	return func(text string) error {
		size, err := config.ParseSize(text)
		if err != nil || size == 0 {
			return errors.New("it must be a size above zero, such as 16MiB")
		}
		*target = int(min(size, math.MaxInt32))
		return nil
	}
}

// findModule reads the module that a file, a filter's folder or builtin:NAME stands for.
func findModule(command *cobra.Command, name string) ([]byte, error) {
	if builtin, isBuiltin := strings.CutPrefix(name, "builtin:"); isBuiltin {
		if module, found := filters.Builtin(builtin); found {
			return module, nil
		}
		return nil, fmt.Errorf("there is no built-in filter %q; there are: %s", builtin, strings.Join(filters.Names(), ", "))
	}
	if info, err := os.Stat(name); err != nil || !info.IsDir() {
		return os.ReadFile(name)
	}
	module, err := os.ReadFile(filepath.Join(name, wasm.ModuleFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s has no %s; make it with: router filter build %[1]s", name, wasm.ModuleFile)
	}
	if wasm.Stale(name) {
		command.PrintErrf("The code is newer than %s; rebuild it with: router filter build %s\n", wasm.ModuleFile, name)
	}
	return module, err
}

// filterTrial runs one filter over some messages.
type filterTrial struct {
	filter         *wasm.Filter
	maxMessageSize int
	// results keeps its first error, and every Flush returns it.
	results *bufio.Writer
	notes   io.Writer
}

// Write writes a note, after the results that came before it.
func (t *filterTrial) Write(note []byte) (int, error) {
	_ = t.results.Flush()
	return t.notes.Write(note)
}

func (t *filterTrial) run(input io.Reader) error {
	var total, failed int
	for line, err := range jsonl.Lines(flushingReader{input, t.results}) {
		if err != nil {
			return cmp.Or(t.results.Flush(), err)
		}
		total++
		if err := t.try(line); err != nil {
			failed++
			fmt.Fprintf(t, "line %d: failed: %s\n", line.Number, terminal.Quote(err.Error()))
		}
	}
	counters := t.filter.Counters()
	for _, name := range slices.Sorted(maps.Keys(counters)) {
		fmt.Fprintf(t, "counter %s: %d\n", terminal.Quote(name), counters[name])
	}
	if err := t.results.Flush(); err != nil || failed == 0 {
		return err
	}
	return fmt.Errorf("%d of %s failed", failed, plural(total, "message"))
}

func (t *filterTrial) try(line jsonl.Line) error {
	parts, err := t.apply(line.Message)
	if err != nil {
		return err
	}
	if len(parts) == 0 {
		fmt.Fprintf(t, "line %d: dropped\n", line.Number)
	}
	for i, part := range parts {
		printMessage(t.results, part)
		if chosen := part.Marks.Destinations; chosen != nil && len(parts) > 1 {
			fmt.Fprintf(t, "line %d, part %d: only to %q\n", line.Number, i+1, chosen)
		} else if chosen != nil {
			fmt.Fprintf(t, "line %d: only to %q\n", line.Number, chosen)
		}
	}
	return nil
}

func (t *filterTrial) apply(m *message.Message) ([]*message.Message, error) {
	m, err := compress.Inflate(m, t.maxMessageSize)
	if err != nil {
		return nil, err
	}
	parts, err := t.filter.Apply(m, nil)
	for _, each := range append(parts, m) {
		if len(each.Body) > t.maxMessageSize {
			return nil, fmt.Errorf("a body has %d bytes, and max_message_size is %d", len(each.Body), t.maxMessageSize)
		}
	}
	return parts, err
}
