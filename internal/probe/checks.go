package probe

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/bridge/stomp"
	"github.com/wasmrouter/wasmrouter/internal/wake"
	"github.com/wasmrouter/wasmrouter/message"
)

// check tests a feature. An error means that nothing was learnt.
type check struct {
	feature Feature
	run     func(*trial, context.Context) (answer Answer, detail string, err error)
}

// Settling may rest on duplicate detection, so it comes after. The slowest is last.
var checks = []check{
	{Confirms, (*trial).confirms},
	{Redelivery, (*trial).redelivery},
	{Transactions, (*trial).transactions},
	{Duplicates, (*trial).duplicates},
	{Settling, (*trial).settling},
	{Selectors, (*trial).selectors},
	{Expiry, (*trial).expiry},
	{Delay, (*trial).delay},
	{SizeLimit, (*trial).sizeLimit},
}

// expect drains the queue, and answers yes if it held just the wanted labels.
func (t *trial) expect(ctx context.Context, detail string, want ...string) (Answer, string, error) {
	got, err := t.drain(ctx)
	if !slices.Equal(got, want) {
		return No, fmt.Sprintf("the broker confirmed the messages %v, and delivered %v", want, got), err
	}
	return Yes, detail, err
}

func (t *trial) confirms(ctx context.Context) (Answer, string, error) {
	if err := t.send(ctx, bridge.Key{}, t.labelled("1"), t.labelled("2"), t.labelled("3")); err != nil {
		return NotTested, "", err
	}
	return t.expect(ctx, "3 messages were confirmed, and then delivered", "1", "2", "3")
}

func (t *trial) transactions(ctx context.Context) (Answer, string, error) {
	transactional, ok := t.broker.(bridge.Transactional)
	if !ok {
		return No, "the router has none over this protocol", nil
	}
	transactor, err := transactional.OpenTransactor(ctx, nil)
	if err == nil {
		sends := []bridge.Envelope{{Address: t.queue, Message: t.labelled("1")}, {Address: t.queue, Message: t.labelled("2")}}
		_, err = transactor.Commit(ctx, sends, nil)
		_ = transactor.Close() // the commit has had its answer
	}
	if err != nil {
		return noIf(err, bridge.ErrNoTransactions)
	}
	return t.expect(ctx, "2 messages were committed together", "1", "2")
}

// noIf answers no for the error that says so, and leaves any other as a failure to test.
func noIf(err, lack error) (Answer, string, error) {
	if errors.Is(err, lack) {
		return No, err.Error(), nil
	}
	return NotTested, "", err
}

func (t *trial) key(name string) bridge.Key { return bridge.KeyOf(t.queue.Name, name) }

func (t *trial) duplicates(ctx context.Context) (Answer, string, error) {
	if err := t.send(ctx, t.key("twice"), t.labelled("copy"), t.labelled("copy")); err != nil {
		return NotTested, "", err
	}
	got, err := t.drain(ctx)
	if len(got) != 1 {
		return No, fmt.Sprintf("a message that was sent again, as after a lost confirm, arrived %d times", len(got)), err
	}
	return Yes, "a message that was sent again arrived once", err
}

// settling asks as a restarted router does: through a bridge that remembers nothing.
func (t *trial) settling(ctx context.Context) (Answer, string, error) {
	sender := t.key("sender")
	doubt := bridge.Doubt{SentAt: time.Now(), Keys: []bridge.Key{t.key("sent"), t.key("unsent")}}
	first, err := t.openSink(ctx, t.broker, sender)
	if t.isOn("stomp", "stomp+ssl") && (err == nil || ctx.Err() != nil) {
		t.report.Left = append(t.report.Left, "queue "+stomp.StateQueue(sender)+", with the markers of the settling test: the protocol cannot delete it")
	}
	if err != nil {
		return noIf(err, bridge.ErrCannotSettle)
	}
	doubt.Mark = first.Sink.(bridge.Settler).Mark()
	err = first.send(ctx, t.labelled("sent"), doubt.Keys[0])
	if first.close(); err != nil {
		return NotTested, "", err
	}
	verdicts, err := t.settleAfresh(ctx, sender, doubt)
	switch {
	case err != nil:
		return NotTested, "", err
	case slices.Equal(verdicts, []bridge.Verdict{bridge.Arrived, bridge.Absent}):
		return t.expect(ctx, "a new connection told a send that had arrived from one that had not", "sent")
	case slices.Equal(verdicts, []bridge.Verdict{bridge.Covered, bridge.Covered}):
		duplicates := t.report.Finding(Duplicates)
		return duplicates.Answer, "it rests on duplicate detection: " + duplicates.Detail, nil
	}
	return No, fmt.Sprintf("a send that had arrived was called %s, and one that had not, %s", verdicts[0], verdicts[1]), nil
}

// settleAfresh tries again while the broker holds on to the last connection.
func (t *trial) settleAfresh(ctx context.Context, sender bridge.Key, doubt bridge.Doubt) ([]bridge.Verdict, error) {
	broker, err := brokerAt(t.endpoint)
	if err != nil {
		return nil, err
	}
	for {
		second, err := t.openSink(ctx, broker, sender)
		if err == nil {
			defer second.close()
			return second.Sink.(bridge.Settler).Settle(ctx, doubt)
		}
		if wake.After(ctx, 100*time.Millisecond) != nil {
			return nil, err
		}
	}
}

func (t *trial) selectors(ctx context.Context) (Answer, string, error) {
	wanted := t.labelled("wanted")
	wanted.Properties.Set("pick", message.StringValue("me"))
	if err := t.send(ctx, bridge.Key{}, t.labelled("other"), wanted); err != nil {
		return NotTested, "", err
	}
	spec := t.spec()
	spec.Selector = "pick = 'me'"
	switch got, err := t.take(ctx, spec, "wanted"); {
	case err != nil:
		return noIf(err, bridge.ErrNoSelectors)
	case len(got) > 1:
		return No, "a message that does not match was delivered", nil
	}
	return t.expect(ctx, "the message that matches was delivered, and the other stayed", "other")
}

// expiry sends non-persistent messages, which ActiveMQ does not move to its dead-letter
// queue. Both are, since a persistent one could pass the other.
func (t *trial) expiry(ctx context.Context) (Answer, string, error) {
	const life = 500 * time.Millisecond
	brief, lasting := t.labelled("brief"), t.labelled("lasting")
	brief.NonPersistent, lasting.NonPersistent = true, true
	brief.Expiration = message.TimeOf(time.Now().Add(life))
	if err := t.send(ctx, bridge.Key{}, brief, lasting); err != nil {
		return NotTested, "", err
	}
	if err := wake.After(ctx, 2*life); err != nil {
		return NotTested, "", err
	}
	got, err := t.take(ctx, t.spec(), "lasting")
	if len(got) > 1 {
		return No, "a message was delivered after it had expired, so only a router that reads it would drop it", err
	}
	return Yes, "a message that had expired was not delivered", err
}

// delay has the reader ready first, so that a slow connection is not taken for a delay.
func (t *trial) delay(ctx context.Context) (Answer, string, error) {
	const delay = 3 * time.Second
	source, err := openSource(ctx, t.broker, t.spec())
	if err != nil {
		return NotTested, "", err
	}
	defer func() { _ = source.Close(ctx) }() // what it fails to acknowledge is drained later
	s, err := t.openSink(ctx, t.broker, bridge.Key{})
	if err != nil {
		return NotTested, "", err
	}
	defer s.close()
	due, late := time.Now().Add(delay), t.labelled("late")
	late.DeliveryTime = message.TimeOf(due)
	if err := s.send(ctx, late, bridge.Key{}); err != nil {
		return NotTested, "", err
	}
	_, tags, err := t.readUntil(ctx, source, "late")
	if err != nil {
		return NotTested, "", err
	}
	const clockSlack = delay / 3
	switch err := source.Ack(tags); {
	case time.Until(due) > clockSlack:
		return No, "a message arrived before its delivery time, so only the router's store can delay one", err
	case !s.Traits().Delays:
		return No, "the broker does not offer it on this protocol, so only the router's store can delay a message", err
	default:
		return Yes, "a message was kept back until its delivery time", err
	}
}
