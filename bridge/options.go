package bridge

import (
	"time"

	"github.com/wasmrouter/wasmrouter/message"
)

// Options are what a sender sets on each message, after JMS 2.0's JMSProducer.
// They are an immutable value: each With method returns new options, and never
// affects the ones that it was called on. The zero value sets nothing.
type Options struct {
	// last is the newest edit. Edits are never changed, so options can share them.
	last *edit
}

type edit struct {
	previous *edit
	apply    func(m *message.Message, now time.Time)
}

func (o Options) with(apply func(m *message.Message, now time.Time)) Options {
	return Options{last: &edit{previous: o.last, apply: apply}}
}

// IsZero reports whether the options set nothing.
func (o Options) IsZero() bool { return o.last == nil }

// Apply returns a copy of m with the options set, as if it were sent now.
func (o Options) Apply(m *message.Message, now time.Time) *message.Message {
	changed := m.Clone()
	o.last.applyAll(changed, now)
	return changed
}

func (e *edit) applyAll(m *message.Message, now time.Time) {
	if e != nil {
		e.previous.applyAll(m, now)
		e.apply(m, now)
	}
}

// WithPriority sets the priority, which in JMS is from 0 to 9.
func (o Options) WithPriority(level uint8) Options {
	return o.with(func(m *message.Message, _ time.Time) { m.Priority = message.PriorityOf(level) })
}

// WithTTL makes a message expire that long after it is sent. Zero means never.
func (o Options) WithTTL(life time.Duration) Options {
	return o.with(func(m *message.Message, now time.Time) { m.Expiration = after(now, life) })
}

// WithDelay keeps a message from consumers for that long after it is sent.
func (o Options) WithDelay(delay time.Duration) Options {
	return o.with(func(m *message.Message, now time.Time) { m.DeliveryTime = after(now, delay) })
}

func after(now time.Time, duration time.Duration) message.Time {
	if duration == 0 {
		return 0
	}
	return message.TimeOf(now.Add(duration))
}

// WithPersistence sets the delivery mode.
func (o Options) WithPersistence(persistent bool) Options {
	return o.with(func(m *message.Message, _ time.Time) { m.NonPersistent = !persistent })
}

// WithType sets JMSType.
func (o Options) WithType(name string) Options {
	return o.with(func(m *message.Message, _ time.Time) { m.Type = name })
}

// WithCorrelationID sets JMSCorrelationID.
func (o Options) WithCorrelationID(id string) Options {
	return o.with(func(m *message.Message, _ time.Time) { m.CorrelationID = id })
}

// WithReplyTo sets JMSReplyTo.
func (o Options) WithReplyTo(address message.Address) Options {
	return o.with(func(m *message.Message, _ time.Time) { m.ReplyTo = address })
}

// WithProperty sets a property.
func (o Options) WithProperty(name string, value message.Value) Options {
	return o.with(func(m *message.Message, _ time.Time) { m.Properties.Set(name, value) })
}

// WithDefaultUserID sets JMSXUserID on a message that has none, so that it tells who first sent it.
func (o Options) WithDefaultUserID(user string) Options {
	return o.with(func(m *message.Message, _ time.Time) {
		if m.UserID == "" {
			m.UserID = user
		}
	})
}

// WithUnit sets JMSXGroupID, which names the unit whose order routers keep.
func (o Options) WithUnit(unit string) Options {
	return o.with(func(m *message.Message, _ time.Time) { m.GroupID = unit })
}

// WithContentType sets the media type of the body.
func (o Options) WithContentType(mediaType string) Options {
	return o.with(func(m *message.Message, _ time.Time) { m.ContentType = mediaType })
}
