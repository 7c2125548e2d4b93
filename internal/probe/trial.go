package probe

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/internal/transfer"
	"github.com/wasmrouter/wasmrouter/internal/wake"
	"github.com/wasmrouter/wasmrouter/message"
)

// QueuePrefix starts the name of a scratch queue. With no dot, the name is matched by few wildcards.
const QueuePrefix = "wasmrouter-probe-"

// trial is the probing of one broker. The checks take turns on one queue, since not
// every protocol can remove it. A body starts with a line that names its check and
// its label, so what a failed check leaves behind misleads no later one.
type trial struct {
	broker   scratchBroker
	endpoint bridge.Endpoint
	queue    message.Address
	maxSize  int
	report   *Report
	// feature is what is being tested, and ends counts the messages that marked the queue's end.
	feature Feature
	ends    int
}

func newTrial(broker scratchBroker, endpoint bridge.Endpoint, maxSize int, report *Report) *trial {
	queue := message.Address{Kind: message.Queue, Name: QueuePrefix + strings.ToLower(rand.Text()[:16])}
	return &trial{broker: broker, endpoint: endpoint, queue: queue, maxSize: maxSize, report: report}
}

var errCovered = errors.New("an existing stream would store the probe's messages")

func (t *trial) makeQueue(ctx context.Context) error {
	if t.isOn("nats", "tls") {
		endpoint := t.endpoint
		endpoint.Create = false
		broker, err := brokerAt(endpoint)
		if err != nil {
			return err
		}
		if err := t.touch(ctx, broker); err == nil {
			return errCovered
		} else if !errors.Is(err, bridge.ErrMissing) {
			return fmt.Errorf("no scratch queue: %w", err)
		}
	}
	if err := t.touch(ctx, t.broker); err != nil {
		return fmt.Errorf("no scratch queue: %w", err)
	}
	return nil
}

func (t *trial) isOn(schemes ...string) bool { return slices.Contains(schemes, t.endpoint.URL.Scheme) }

func (t *trial) touch(ctx context.Context, broker bridge.Broker) error {
	s, err := t.openSink(ctx, broker, bridge.Key{})
	if err == nil {
		s.close()
	}
	return err
}

// cleanUp runs even after an interrupt. A queue whose making was cut short may exist.
func (t *trial) cleanUp(ctx context.Context, obstacle error) {
	if obstacle != nil && ctx.Err() == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanUpTime)
	defer cancel()
	err := t.broker.RemoveQueue(ctx, t.queue.Name)
	if err == nil {
		return
	}
	left := "queue " + t.queue.Name
	if obstacle != nil {
		left += ", if it was made"
	} else if _, err := t.drain(ctx); err == nil {
		left += ", empty"
	} else {
		left += ", perhaps with messages"
	}
	if errors.Is(err, errors.ErrUnsupported) {
		err = errors.New("the protocol cannot delete it")
	}
	t.report.Left = append(t.report.Left, left+": "+reasonOf(err))
}

func (t *trial) labelled(label string) *message.Message {
	return &message.Message{Kind: message.Bytes, Body: fmt.Appendf(nil, "%s/%s\n", t.feature, label)}
}

// labelOf is empty for another check's message.
func (t *trial) labelOf(delivery bridge.Delivery) string {
	if delivery.Message == nil {
		return ""
	}
	line, _, _ := bytes.Cut(delivery.Message.Body, []byte("\n"))
	if label, ours := bytes.CutPrefix(line, []byte(t.feature+"/")); ours {
		return string(label)
	}
	return ""
}

// sink sends one message at a time.
type sink struct {
	bridge.Sink
	results *transfer.Recorder
}

func (t *trial) openSink(ctx context.Context, broker bridge.Broker, sender bridge.Key) (sink, error) {
	results := transfer.NewRecorder(1)
	opened, err := broker.OpenSink(ctx, bridge.SinkSpec{Address: t.queue, Sender: sender}, results)
	return sink{opened, results}, err
}

func (s sink) close() { _ = s.Close() } // every send that matters has had its result

// refusal is a broker's word that it will never take a message.
type refusal struct{ error }

func (s sink) send(ctx context.Context, m *message.Message, key bridge.Key) error {
	broken := s.Send(ctx, []bridge.Envelope{{Message: m, Key: key}})
	if broken != nil {
		s.results.Broken(broken)
	}
	switch result, err := s.results.Next(ctx); {
	case err != nil:
		return err
	case result.Outcome == bridge.Refused:
		return refusal{result.Reason}
	case result.Outcome != bridge.Accepted:
		return fmt.Errorf("a send ended as %q: %w", result.Outcome, result.Reason)
	}
	return nil
}

// send gives all the messages the same key.
func (t *trial) send(ctx context.Context, key bridge.Key, messages ...*message.Message) error {
	s, err := t.openSink(ctx, t.broker, bridge.Key{})
	if err != nil {
		return err
	}
	defer s.close()
	for _, m := range messages {
		if err := s.send(ctx, m, key); err != nil {
			return err
		}
	}
	return nil
}

func (t *trial) spec() bridge.SourceSpec {
	spec := transfer.SourceSpec(t.queue)
	spec.Reader, spec.MaxMessageSize = bridge.Reader{Route: "probe", Destinations: []string{"probe"}}, max(t.maxSize, spec.MaxMessageSize)
	return spec
}

// openSource tries again while the broker holds on to the last reader.
func openSource(ctx context.Context, broker bridge.Broker, spec bridge.SourceSpec) (bridge.Source, error) {
	for reason := error(nil); ; {
		source, err := broker.OpenSource(ctx, spec)
		if err == nil || errors.Is(err, bridge.ErrNoSelectors) {
			return source, err
		}
		if ctx.Err() == nil || reason == nil {
			reason = err
		}
		if wake.After(ctx, 100*time.Millisecond) != nil {
			return nil, reason
		}
	}
}

// readUntil returns the labels and tags of what comes, up to one of the last labels.
func (t *trial) readUntil(ctx context.Context, source bridge.Source, last ...string) (labels []string, tags []bridge.Tag, err error) {
	for len(labels) == 0 || !slices.Contains(last, labels[len(labels)-1]) {
		batch, err := source.Receive(ctx, make([]bridge.Delivery, 0, 1))
		if err != nil {
			return labels, tags, err
		}
		tags = append(tags, batch[0].Tag)
		if label := t.labelOf(batch[0]); label != "" {
			labels = append(labels, label)
		}
	}
	return labels, tags, nil
}

// take is readUntil on a source of its own, and acknowledges what it reads.
func (t *trial) take(ctx context.Context, spec bridge.SourceSpec, last ...string) ([]string, error) {
	source, err := openSource(ctx, t.broker, spec)
	if err != nil {
		return nil, err
	}
	labels, tags, err := t.readUntil(ctx, source, last...)
	if err == nil {
		err = source.Ack(tags)
	}
	if closeErr := source.Close(ctx); err == nil {
		err = closeErr
	}
	return labels, err
}

// drain empties the queue and returns the labels in it. A last message shows where
// it ends, so that silence is never taken for absence.
func (t *trial) drain(ctx context.Context) ([]string, error) {
	t.ends++
	end := fmt.Sprint("end ", t.ends)
	if err := t.send(ctx, bridge.Key{}, t.labelled(end)); err != nil {
		return nil, err
	}
	labels, err := t.take(ctx, t.spec(), end)
	if err != nil {
		return nil, err
	}
	return labels[:len(labels)-1], nil
}
