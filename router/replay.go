package router

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/message"
	"github.com/wasmrouter/wasmrouter/selector"
)

const (
	// A dead-letter queue has been read to its end once the broker has answered a
	// question, and then been silent: briefly if it said that nothing is left.
	quietIfEmpty   = 400 * time.Millisecond
	quietIfUnknown = 1500 * time.Millisecond
	quietOtherwise = 5 * time.Second
	// replayWindow is how many letters a replay can pass over, since they stay unacknowledged.
	replayWindow      = math.MaxInt16 // the most that ActiveMQ allows
	replayWindowBytes = 4 * windowBytes
)

// ReplayOptions choose dead letters.
type ReplayOptions struct {
	// Select, if set, must match a letter. It sees the router_ properties too.
	Select *selector.Selector
	// Count, if not zero, is the most that are chosen.
	Count int
	// DryRun takes nothing.
	DryRun bool
	// Chosen, if set, is told of each letter.
	Chosen func(letter *message.Message)
}

// ReplayResult counts the letters that a replay saw.
type ReplayResult struct {
	Chosen int `json:"chosen"`
	// Replayed is those of the chosen that have left the dead-letter queue.
	Replayed int `json:"replayed"`
	// Left is those that were not chosen, or are another route's.
	Left int `json:"left"`
	// Orphaned is those of the left whose destination the route no longer has.
	Orphaned int `json:"orphaned"`
}

// Replay takes the route's dead letters back. Each goes through the filters
// again, is not stopped as a duplicate, and goes only to the destination at which
// it failed. It leaves the dead-letter queue when the route has it as safe as any
// message from its source.
func (p *Pipeline) Replay(ctx context.Context, options ReplayOptions) (ReplayResult, error) {
	place := p.route.DeadLetter
	if place == nil {
		return ReplayResult{}, fmt.Errorf("route %q has no dead_letter", p.route.Name)
	}
	if place.Address.Kind == message.Topic {
		return ReplayResult{}, fmt.Errorf("the dead letters of route %q go to a topic, which keeps none to replay", p.route.Name)
	}
	s := p.readingShift()
	if s == nil {
		return ReplayResult{}, fmt.Errorf("route %q is replayed by the replica that reads its source: %s", p.route.Name, p.Roster().whoReads())
	}
	if !s.replaying.TryLock() {
		return ReplayResult{}, fmt.Errorf("route %q is being replayed already", p.route.Name)
	}
	defer s.replaying.Unlock()
	if s.life.Err() != nil {
		return ReplayResult{}, errStopped
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	defer context.AfterFunc(s.life, func() { stop(errStopped) })()

	source, err := open(ctx, *place, func(ctx context.Context) (bridge.Source, error) {
		return place.Broker.OpenSource(ctx, bridge.SourceSpec{
			Address: place.Address, Reader: bridge.Reader{Route: "replay-" + p.route.Name},
			Window: replayWindow, WindowBytes: replayWindowBytes, MaxMessageSize: max(p.route.MaxMessageSize, DefaultMaxMessageSize),
			AllowEmptyBody: p.route.From.AllowEmptyBody,
		})
	})
	if err != nil {
		return ReplayResult{}, fmt.Errorf("reading the dead letters: %w", err)
	}
	r := &replay{pipeline: p, options: options, began: time.Now(), attached: newAttachment(source), intake: p.newIntake()}
	r.intake.adapt = r.unwrap
	r.intake.begin(s, r.attached)
	closeSource := r.attached.startAcking(stop)
	err = r.run(ctx)
	renewed := 0
	if err == nil {
		renewed, err = r.renewWornLetters(ctx)
	}
	// The broker counts its framing too, so the window is full somewhat earlier than the sizes say.
	wanted := options.Count == 0 || r.result.Chosen < options.Count
	if err == nil && wanted && !r.reachedEnd && (r.stayed >= replayWindow || r.stayedBytes >= replayWindowBytes*3/4) {
		err = fmt.Errorf("there may be more letters behind the %d that stay, which are as many as one replay can pass over", r.stayed)
	}
	if errors.Is(err, context.Canceled) {
		err = context.Cause(ctx)
	}
	err = errors.Join(err, closeSource())
	r.result.Replayed = int(r.attached.acked.Load()) - renewed
	return r.result, err
}

type replay struct {
	pipeline *Pipeline
	options  ReplayOptions
	began    time.Time
	attached *attachment
	intake   *intake
	result   ReplayResult
	// reachedEnd says that a letter has come which is younger than the replay.
	reachedEnd          bool
	stayed, stayedBytes int
	// staying has the letters that stay, if the broker counts their deliveries.
	staying []bridge.Delivery
}

// run reads until the queue is quiet and the chosen letters have stopped leaving it.
func (r *replay) run(ctx context.Context) error {
	buffer := make([]bridge.Delivery, 0, batchSize)
	acked, ackedAt := int64(0), time.Now()
	for patience, asked := quietIfEmpty/4, false; ; {
		listening, cancel := context.WithTimeout(ctx, patience)
		deliveries, err := r.attached.source.Receive(listening, buffer)
		quiet := err != nil && listening.Err() != nil && ctx.Err() == nil
		cancel()
		switch {
		case quiet && !asked:
			patience, asked = r.patience(ctx), true
			continue
		case quiet:
			patience = quietIfEmpty
		case err != nil:
			return err
		default:
			patience, asked = quietIfEmpty/4, false
			r.attached.took(deliveries)
			if err := r.intake.take(ctx, slices.DeleteFunc(deliveries, r.passesOver)); err != nil {
				return err
			}
		}
		if now := r.attached.acked.Load(); now != acked {
			acked, ackedAt, asked = now, time.Now(), false // the broker has room to deliver more
		}
		finished := r.options.DryRun || acked == int64(r.result.Chosen) || time.Since(ackedAt) > r.pipeline.route.DrainTimeout
		if finished && (quiet && asked || r.reachedEnd) {
			return nil
		}
	}
}

func (r *replay) patience(ctx context.Context) time.Duration {
	switch depth, err := r.attached.depth(ctx); {
	case err != nil || depth > 0:
		return quietOtherwise
	case depth == 0:
		return quietIfEmpty
	default:
		return quietIfUnknown
	}
}

// passesOver counts a letter, and reports whether it stays where it is.
func (r *replay) passesOver(delivery bridge.Delivery) bool {
	chosen := delivery.Unreadable == nil && r.chooses(delivery.Message)
	if chosen {
		if r.result.Chosen++; r.options.Chosen != nil {
			r.options.Chosen(delivery.Message)
		}
	} else {
		r.result.Left++
	}
	stays := !chosen || r.options.DryRun
	if stays {
		if r.stayed++; delivery.Message != nil {
			r.stayedBytes += entryOverhead + delivery.Message.Size()
		}
	}
	if stays && delivery.Unreadable == nil && r.attached.source.Traits().LimitsDeliveries {
		r.staying = append(r.staying, delivery)
	}
	return stays
}

func (r *replay) chooses(letter *message.Message) bool {
	// A letter that fails again comes round, and must not be taken for ever.
	failedAt, err := time.Parse(time.RFC3339, textOf(letter, FailedAtProperty))
	if err == nil && !failedAt.Before(r.began.Truncate(time.Millisecond)) && !failedAt.After(time.Now()) {
		r.reachedEnd = true
		return false
	}
	if textOf(letter, RouteProperty) != r.pipeline.route.Name || r.options.Count > 0 && r.result.Chosen >= r.options.Count ||
		r.options.Select != nil && !r.options.Select.Matches(letter) {
		return false
	}
	if to := textOf(letter, ToProperty); to != "" && !slices.Contains(r.pipeline.shaper.destinations, to) {
		r.result.Orphaned++
		return false
	}
	return true
}

// replayed is what a dead letter says of where it failed.
type replayed struct {
	to, unit string
	filtered bool
}

// unwrap makes a letter the message that it was.
func (r *replay) unwrap(raw *rawMessage) {
	letter := raw.message
	raw.replay = &replayed{to: textOf(letter, ToProperty), unit: textOf(letter, UnitProperty)}
	raw.replay.filtered = raw.replay.to != "" && textOf(letter, FilteredProperty) == "true"
	// Copies of a letter are one message, unless somebody has edited one.
	if name := textOf(letter, LetterProperty); name != "" {
		raw.key = bridge.KeyOf("replay", name, contentOf(letter).String())
	}
	raw.message = letter.Clone()
	raw.message.Destination = message.ParseAddress(textOf(letter, FromProperty))
	for _, name := range []string{ErrorProperty, RouteProperty, FromProperty, ToProperty, FailedAtProperty, ExpirationProperty, LetterProperty, FilteredProperty, UnitProperty} {
		raw.message.Properties.Delete(name)
	}
}
