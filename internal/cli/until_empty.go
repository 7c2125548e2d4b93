package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/internal/app"
	"github.com/wasmrouter/wasmrouter/internal/terminal"
	"github.com/wasmrouter/wasmrouter/router"
)

// How long nothing must move before that counts as the end. A broker that tells
// its depth may still have deliveries on their way.
const (
	quietIfMeasured = time.Second
	quietOtherwise  = 3 * time.Second
)

// progress is all the routes together, at one moment.
type progress struct {
	done, left, held int64
	// unconnected counts the sources whose backlog cannot be seen.
	unconnected int
	// moves changes whenever anything has moved.
	moves int64
	// measured says that every broker told its depth.
	measured bool
	// mayMove says that some route has work that needs no operator, or cannot tell.
	mayMove bool
	// standstills names the routes that have one, which a route that has ended no longer shows.
	standstills []string
}

func measure(ctx context.Context, pipelines []*router.Pipeline) progress {
	now := progress{measured: true}
	for _, pipeline := range pipelines {
		depth, err := pipeline.SourceDepth(ctx)
		route := pipeline.Status()
		held, waiting := int64(route.Unreadable), int64(0)
		if route.Standstill {
			held, now.standstills = held+1, append(now.standstills, route.Name)
		}
		// What is in another replica's partitions cannot be seen from here.
		busy := route.Roster != nil && len(route.Partitions) < len(route.Roster.Holders)
		now.moves += route.DeadLettered
		for _, to := range route.Destinations {
			held, waiting = held+int64(to.HeldUnits), max(waiting, int64(to.Pending))
			now.moves += to.Sent + to.DeadLettered + int64(to.Pending)
			busy = busy || to.Pending > 0 && (!to.Sink.Connected || to.WaitReason != "" || to.HeldUnits == 0 || !to.HoldsRoute && to.Pending > to.Parked)
		}
		// With held messages, what is left at the source may be behind them.
		atSource := depth > 0 || route.Unacknowledged > 0 || err != nil || route.Paused != "" && depth == bridge.UnknownDepth
		if !route.Source.Connected {
			now.unconnected++
		}
		now.mayMove = now.mayMove || busy || !route.Source.Connected || atSource && held == 0
		now.measured = now.measured && depth != bridge.UnknownDepth
		now.moves += route.Received
		waiting = max(waiting, route.Unacknowledged)
		now.done, now.left, now.held = now.done+max(route.Received-waiting, 0), now.left+waiting+max(depth, 0), now.held+held
	}
	return now
}

func runUntilEmpty(command *cobra.Command, running *app.App, logger *slog.Logger) error {
	ctx, stop := context.WithCancel(command.Context())
	defer stop()
	ended := make(chan error, 1)
	go func() {
		ended <- run(ctx, running, nil, logger)
		stop()
	}()

	bar := newProgressBar(os.Stderr, logger)
	var last progress
	quietSince, atEnd := time.Now(), false
	for polls := time.Tick(200 * time.Millisecond); !atEnd && ctx.Err() == nil; <-polls {
		now := measure(ctx, running.Pipelines())
		if now.mayMove || now.moves != last.moves {
			quietSince = time.Now()
		}
		last = now
		bar.show(now)
		quiet := time.Since(quietSince)
		atEnd = quiet >= quietOtherwise || quiet >= quietIfMeasured && now.measured && now.held == 0
	}
	bar.clear()
	stop()
	if err := <-ended; err != nil {
		return err
	}
	return verdict(command.OutOrStdout(), running.Status(), atEnd, last)
}

// verdict goes by the routes as they ended, since a message may have come during the drain.
func verdict(out io.Writer, routes []router.RouteStatus, atEnd bool, last progress) error {
	var remains []string
	for _, route := range last.standstills {
		remains = append(remains, fmt.Sprintf("route %s: a failed message keeps the rest at the source", terminal.Quote(route)))
	}
	for _, route := range routes {
		if route.Unreadable > 0 {
			remains = append(remains, fmt.Sprintf("route %s: %s cannot be read", terminal.Quote(route.Name), plural(route.Unreadable, "message")))
		}
		if route.Received == 0 && atEnd {
			fmt.Fprintf(out, "route %s: its source gave nothing; if it should have, check the name, as some brokers create a missing queue\n", terminal.Quote(route.Name))
		}
		if route.Store != nil && route.Store.Discarded > 0 {
			remains = append(remains, fmt.Sprintf("route %s: best_effort discarded %s", terminal.Quote(route.Name), plural(route.Store.Discarded, "message")))
		}
		if route.DeadLettered > 0 {
			fmt.Fprintf(out, "route %s: %d dead-lettered\n", terminal.Quote(route.Name), route.DeadLettered)
		}
		for _, to := range route.Destinations {
			name := fmt.Sprintf("route %s, to %s", terminal.Quote(route.Name), terminal.Quote(to.Name))
			fmt.Fprintf(out, "%s: %d confirmed%s%s%s%s\n", name, to.Sent,
				counted(to.DeadLettered, "dead-lettered"), counted(to.Expired, "expired"), counted(route.Dropped, "dropped"), counted(to.Skipped, "skipped"))
			if to.Pending > 0 || to.Abandoned > 0 {
				remains = append(remains, fmt.Sprintf("%s: %s not confirmed, with %s held", name, plural(int64(to.Pending)+to.Abandoned, "message"), plural(to.HeldUnits, "unit")))
			}
		}
	}
	switch {
	case len(remains) > 0:
		return fmt.Errorf("not everything has moved%s, and the log says why\n  %s", counted(last.left, "or more remain"), strings.Join(remains, "\n  "))
	case !atEnd || last.held > 0: // a message that passed during the drain may have had others behind it
		return errors.New("stopped before the sources were empty")
	}
	return nil
}

// progressBar draws on a terminal, and elsewhere logs a line now and then.
type progressBar struct {
	terminal        io.Writer
	logger          *slog.Logger
	began, loggedAt time.Time
}

func newProgressBar(out *os.File, logger *slog.Logger) *progressBar {
	bar := &progressBar{logger: logger, began: time.Now(), loggedAt: time.Now()}
	if term.IsTerminal(int(out.Fd())) {
		bar.terminal = out
	}
	return bar
}

func (b *progressBar) show(now progress) {
	const width = 30
	rate := int64(float64(now.done) / time.Since(b.began).Seconds())
	switch total := now.done + now.left; {
	case b.terminal != nil && now.measured && total > 0 && now.unconnected == 0:
		full := int(width * now.done / total)
		fmt.Fprintf(b.terminal, "\x1b[K[%s%s] %d of %d, %d/s%s\r", strings.Repeat("#", full), strings.Repeat("-", width-full), now.done, total, rate, counted(now.held, "held"))
	case b.terminal != nil:
		fmt.Fprintf(b.terminal, "\x1b[K%d moved, %d/s%s%s\r", now.done, rate, counted(now.held, "held"), counted(int64(now.unconnected), "not connected"))
	case time.Since(b.loggedAt) >= 5*time.Second:
		b.loggedAt = time.Now()
		if now.unconnected > 0 {
			b.logger.Warn("waiting for sources to connect, so what is left is not known", "sources", now.unconnected, "moved", now.done)
			return
		}
		b.logger.Info("progress", "moved", now.done, "left_at_least", now.left, "per_second", rate, "held_units", now.held)
	}
}

func (b *progressBar) clear() {
	if b.terminal != nil {
		fmt.Fprint(b.terminal, "\x1b[K")
	}
}
