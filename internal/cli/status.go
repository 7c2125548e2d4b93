package cli

import (
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/wasmrouter/wasmrouter/internal/admin"
	"github.com/wasmrouter/wasmrouter/internal/terminal"
	"github.com/wasmrouter/wasmrouter/router"
)

func statusCommand() *cobra.Command {
	command := &cobra.Command{Use: "status [ROUTE]", Short: "Show what a running router is doing, and what is stuck", Args: arguments(0, 1)}
	page := command.Flags().Bool("page", false, "print the status page's URL, with the token in it")
	command = operating(command, func(call adminCall) error {
		if *page { // the call shows that the URL will work
			return show(call, http.MethodGet, "status", say[admin.Status](call.client.PageURL()))
		}
		return show(call, http.MethodGet, "status", printStatus)
	})
	command.MarkFlagsMutuallyExclusive("page", "json")
	return command
}

func pauseCommand() *cobra.Command {
	return withDestinationFlag(operating(&cobra.Command{
		Use: "pause [ROUTE]", Short: "Stop a route, or all, from taking and sending until resume or a restart", Args: arguments(0, 1),
	}, func(call adminCall) error { return show(call, http.MethodPost, "pause", printStatus) }))
}

func resumeCommand() *cobra.Command {
	return withDestinationFlag(operating(&cobra.Command{Use: "resume [ROUTE]", Short: "End a pause", Args: arguments(0, 1)},
		func(call adminCall) error { return show(call, http.MethodPost, "resume", printStatus) }))
}

func printStatus(out io.Writer, status admin.Status) error {
	var text strings.Builder
	line := func(format string, values ...any) { fmt.Fprintf(&text, format+"\n", values...) }
	if status.ReloadError != "" {
		line("! the last reload was refused, so the config before it is still running:")
		for part := range strings.Lines(status.ReloadError) {
			line("    %s", terminal.Quote(strings.TrimSpace(part)))
		}
	}
	for _, route := range status.Routes {
		all := admin.TroublesOf(route)
		troubles := func(part admin.Part, destination string) {
			for _, trouble := range all {
				switch {
				case trouble.Part != part || trouble.Destination != destination:
				case trouble.Held:
					line("      ! %s; see `router held list`", trouble.Text)
				default:
					line("      ! %s", terminal.Quote(trouble.Text))
				}
			}
		}
		line("route %s", terminal.Quote(strings.TrimSuffix(route.Name+": "+string(route.Role), ": ")))
		troubles(admin.WholeRoute, "")
		for _, replica := range replicaLines(route.Roster) {
			line("  %s", terminal.Quote(replica))
		}
		waiting := ""
		if depth, known := status.SourceDepths[route.Name]; known {
			waiting = fmt.Sprintf(", %d waiting at the source", depth)
		}
		line("  from: %s; %d received%s%s%s", connectionText(route.Source), route.Received,
			counted(route.Dropped, "dropped by filters"), counted(route.DeadLettered, "dead-lettered"), waiting)
		troubles(admin.Source, "")
		if store := route.Store; store != nil {
			line("  store: %s of %s%s%s", humanize.IBytes(uint64(store.Bytes)), humanize.IBytes(uint64(store.MaxBytes)),
				counted(store.Duplicates, "duplicates left out"), counted(store.Discarded, "discarded"))
			troubles(admin.Store, "")
		}
		for _, to := range route.Destinations {
			oldest := ""
			if !to.OldestAt.IsZero() {
				oldest = " (the oldest for " + age(to.OldestAt) + ")"
			}
			line("  to %s: %s; %d sent, %d pending%s%s%s%s%s%s", terminal.Quote(to.Name), connectionText(to.Sink), to.Sent, to.Pending, oldest,
				counted(to.DeadLettered, "dead-lettered"), counted(to.Expired, "expired"), counted(to.Looped, "stopped as loops"), counted(to.Abandoned, "abandoned"), counted(to.Skipped, "skipped"))
			troubles(admin.Destination, to.Name)
		}
	}
	_, err := io.WriteString(out, text.String())
	return err
}

// replicaLines say who sends each partition.
func replicaLines(roster *router.Roster) (lines []string) {
	if roster == nil {
		return nil
	}
	spell := func(partitions []int) string {
		var numbers []string
		for _, partition := range partitions {
			numbers = append(numbers, strconv.Itoa(partition))
		}
		return english.PluralWord(len(numbers), "partition", "") + " " + strings.Join(numbers, ", ")
	}
	for _, name := range roster.Replicas {
		work := "standby"
		if held := roster.PartitionsOf(name); held != nil {
			work = spell(held)
		}
		if name == roster.Self {
			name += " (this one)"
		}
		lines = append(lines, "replica "+name+": "+work)
	}
	if free := roster.PartitionsOf(""); free != nil {
		lines = append(lines, "no replica yet: "+spell(free))
	}
	return lines
}

func connectionText(connection router.ConnectionStatus) string {
	switch {
	case connection.Connected:
		return "connected"
	case connection.Standby:
		return "standing by (" + terminal.Quote(connection.Reason) + ")"
	}
	return "not connected for " + age(connection.Since)
}

func age(since time.Time) string { return time.Since(since).Round(time.Second).String() }

// counted adds a count to a list, unless it is zero.
func counted(count int64, what string) string {
	if count == 0 {
		return ""
	}
	return fmt.Sprintf(", %d %s", count, what)
}
