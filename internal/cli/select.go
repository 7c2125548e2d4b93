package cli

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"unicode"

	"github.com/spf13/cobra"
	"golang.org/x/term"
	"golang.org/x/text/width"

	"github.com/wasmrouter/wasmrouter/internal/jsonl"
	"github.com/wasmrouter/wasmrouter/internal/terminal"
	"github.com/wasmrouter/wasmrouter/selector"
)

const badSelectorCode = 2

func selectCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "select EXPR",
		Short: "Copy the messages that match a JMS selector from stdin to stdout",
		Long: "Copy the messages that match a JMS selector from stdin to stdout, one JSON object a line.\n" +
			"The exit code is 2 for a bad selector, 1 for a line that is not a message, and otherwise 0.",
		Example: `  router select "region IN ('EU', 'UK') AND qty > 100" < orders.jsonl`,
		// A selector may start with a minus sign.
		DisableFlagParsing:    true,
		DisableFlagsInUseLine: true,
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) > 0 && (args[0] == "-h" || args[0] == "--help") {
				return command.Help()
			}
			if len(args) > 0 && args[0] == "--" {
				args = args[1:]
			}
			if len(args) != 1 {
				return usageError(command, errors.New("select takes one selector, in quotes, and reads messages from stdin"))
			}
			wanted, err := parseSelector(args[0])
			if err != nil {
				return err
			}
			// There is nothing to drain, and a read of stdin cannot be cancelled.
			signal.Reset(os.Interrupt, syscall.SIGTERM)
			out := io.Writer(os.Stdout) // lines are copied byte for byte, except to a terminal
			if term.IsTerminal(int(os.Stdout.Fd())) {
				out = command.OutOrStdout()
			}
			return copyMatches(out, command.InOrStdin(), wanted)
		},
	}
}

// parseSelector reads a selector from the command line, and points at any fault in it.
func parseSelector(text string) (*selector.Selector, error) {
	parsed, err := selector.Parse(text)
	fault, bad := errors.AsType[*selector.SyntaxError](err)
	if !bad {
		return parsed, err
	}
	before, after := fault.Around(60)
	return nil, exitError{badSelectorCode,
		fmt.Errorf("bad selector: %w\n  %s\n  %s^", fault, terminal.Line(before+after), strings.Repeat(" ", cells(before)))}
}

// cells is how wide a terminal shows text.
func cells(text string) (count int) {
	for _, r := range text {
		switch kind := width.LookupRune(r).Kind(); {
		case unicode.Is(unicode.Mn, r):
		case kind == width.EastAsianWide, kind == width.EastAsianFullwidth:
			count += 2
		default:
			count++
		}
	}
	return count
}

func copyMatches(output io.Writer, input io.Reader, wanted *selector.Selector) error {
	// The writer keeps its first error, and every Flush returns it.
	matches := bufio.NewWriterSize(output, 64<<10)
	for line, err := range jsonl.Lines(flushingReader{input, matches}) {
		if err != nil {
			return cmp.Or(matches.Flush(), err)
		}
		if wanted.Matches(line.Message) {
			_, _ = matches.Write(line.Text)
			if !bytes.HasSuffix(line.Text, []byte("\n")) {
				_ = matches.WriteByte('\n')
			}
		}
	}
	return matches.Flush()
}

// flushingReader writes out what is pending before each read, which may wait.
type flushingReader struct {
	input   io.Reader
	pending *bufio.Writer
}

func (r flushingReader) Read(buffer []byte) (int, error) {
	if err := r.pending.Flush(); err != nil {
		return 0, err
	}
	return r.input.Read(buffer)
}
