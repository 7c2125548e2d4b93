package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/spf13/cobra"

	"github.com/wasmrouter/wasmrouter/message"
	"github.com/wasmrouter/wasmrouter/store/local"
)

func storeExportCommand() *cobra.Command {
	var selection local.Selection
	var output string
	var remove bool
	command := &cobra.Command{
		Use:   "export DIR|CONFIG",
		Short: "Print the undelivered messages, held ones too, as JSON lines in order",
		Args:  arguments(1, 1),
		RunE: onStore(func(command *cobra.Command, store keptStore) error {
			if output == "" {
				return exportStore(command, store, selection, os.Stdout, remove)
			}
			// Never over an earlier export, which may be the only copy.
			file, err := os.OpenFile(output, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
			if err != nil {
				return err
			}
			if err = syncFolder(filepath.Dir(output)); err == nil {
				err = exportStore(command, store, selection, file, remove)
			}
			info, statErr := file.Stat()
			if err = cmp.Or(err, file.Close()); err != nil && statErr == nil && info.Size() == 0 {
				_ = os.Remove(output) // so that the command can be run again
			}
			return err
		}),
	}
	command.Flags().StringVar(&selection.Route, "route", "", "only this route")
	command.Flags().StringVar(&selection.Destination, "to", "", "only what this destination has yet to get")
	command.Flags().StringVarP(&output, "output", "o", "", "write to this new file")
	command.Flags().BoolVar(&remove, "remove", false, "remove the messages once the output, which must be a file, is synced")
	return command
}

func syncFolder(path string) error {
	folder, err := vfs.Default.OpenDir(path)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}

var errSeveralRoutes = errors.New("several routes have messages, which one file would mix up for good; remove one route at a time, with --route")

func (r storeReport) routesWithMessages() []routeReport {
	return slices.DeleteFunc(slices.Clone(r.Routes), func(route routeReport) bool {
		return !slices.ContainsFunc(route.Destinations, func(to backlogReport) bool { return to.Pending > 0 || to.InDoubt })
	})
}

func exportStore(command *cobra.Command, store keptStore, selection local.Selection, file *os.File, remove bool) error {
	out, count := newKeptOutput(file), 0
	job := local.Exporting{Selection: selection, Write: func(m *message.Message) error {
		line, err := m.MarshalJSON()
		if err == nil {
			_, err = out.Write(append(line, '\n'))
			count++
		}
		return err
	}}
	if remove {
		if !out.mode.IsRegular() {
			return errors.New("--remove needs the output in a file, since a pipe cannot tell that the messages are safe; add --output FILE")
		}
		// The lines do not say whose they are. A damaged store is left for Export to explain.
		if selection.Route == "" {
			if report, _ := store.report(command.Context()); len(report.routesWithMessages()) > 1 {
				return errSeveralRoutes
			}
		}
		job.Secure = out.secure
	}
	err := store.export(command.Context(), job)
	if flushErr := out.Flush(); flushErr != nil {
		return flushErr
	}
	switch {
	case err == nil && remove:
		fmt.Fprintf(command.ErrOrStderr(), "Exported and removed %s.\n", plural(count, "message"))
	case err == nil || errors.Is(err, local.ErrDamaged):
		fmt.Fprintf(command.ErrOrStderr(), "Exported %s.\n", plural(count, "message"))
	}
	return err
}
