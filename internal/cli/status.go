package cli

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/wasmrouter/wasmrouter/internal/admin"
	"github.com/wasmrouter/wasmrouter/router"
)

func statusCommand() *cobra.Command {
	return operating(&cobra.Command{Use: "status [ROUTE]", Short: "Show what a running router is doing, and what is stuck", Args: arguments(0, 1)},
		func(call adminCall) error { return show(call, http.MethodGet, "status", printStatus) })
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
	trouble := func(when bool, what string) {
		if when {
			line("      ! %s", forTerminal(what))
		}
	}
	for _, route := range status.Routes {
		line("route %s", forTerminal(route.Name))
		trouble(route.Paused != "", route.Paused)
		line("  from: %s; %d received%s", connectionText(route.Source), route.Received, counted(route.Dropped, "dropped by filters"))
		trouble(!route.Source.Connected, route.Source.Reason)
		trouble(route.WindowFull, fmt.Sprintf("the source's window is full: %d messages wait to be acknowledged", route.Unacknowledged))
		trouble(route.Unreadable > 0, plural(route.Unreadable, "message")+" cannot be read; see `router held list`")
		if store := route.Store; store != nil {
			line("  store: %s of %s%s%s", humanize.IBytes(uint64(store.Bytes)), humanize.IBytes(uint64(store.MaxBytes)),
				counted(store.Duplicates, "duplicates left out"), counted(store.Discarded, "discarded"))
			trouble(store.Full != "", "taking nothing: "+store.Full)
		}
		for _, to := range route.Destinations {
			line("  to %s: %s; %d sent, %d pending%s%s%s%s%s", forTerminal(to.Name), connectionText(to.Sink), to.Sent, to.Pending,
				counted(to.DeadLettered, "dead-lettered"), counted(to.Expired, "expired"), counted(to.Looped, "stopped as loops"), counted(to.Abandoned, "abandoned"), counted(to.Skipped, "skipped"))
			trouble(to.Paused, "paused by an operator")
			trouble(!to.Sink.Connected, to.Sink.Reason)
			trouble(to.WaitReason != "", "waiting: "+to.WaitReason)
			if to.DeadLetter != nil {
				trouble(!to.DeadLetter.Connected, "dead_letter: "+to.DeadLetter.Reason)
			}
			trouble(to.HeldUnits > 0, plural(to.HeldUnits, "unit")+" held; see `router held list`")
		}
	}
	_, err := io.WriteString(out, text.String())
	return err
}

func connectionText(connection router.ConnectionStatus) string {
	if connection.Connected {
		return "connected"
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
