package config

import (
	"time"

	"github.com/wasmrouter/wasmrouter/message"
)

// SendOptions are what a to block sets on each message. A zero field sets nothing.
type SendOptions struct {
	Priority      message.Priority
	TTL           time.Duration
	Delay         time.Duration
	Persistent    *bool
	Type          string
	CorrelationID string
	ReplyTo       message.Address
	Properties    message.Properties
	StampUserID   bool
}

func sendOptions(b *block) SendOptions {
	options := SendOptions{
		TTL: b.duration("ttl"), Delay: b.duration("delay"), Type: b.name("type"), CorrelationID: b.name("correlation_id"),
		ReplyTo: message.ParseAddress(b.name("reply_to")), StampUserID: b.flag("stamp_user_id"),
	}
	if b.has("priority") {
		options.Priority = message.PriorityOf(uint8(b.integer("priority", 0, 9)))
	}
	if b.has("persistent") {
		options.Persistent = new(b.flag("persistent"))
	}
	if options.ReplyTo.Kind == message.Raw && options.ReplyTo.Name == b.name("reply_to") {
		options.ReplyTo.Kind = message.Queue
	}
	if properties := b.jsonObject("properties"); properties != nil {
		if err := options.Properties.UnmarshalJSON(properties); err != nil {
			b.invalid("properties", sentence(err))
		}
	}
	if options.TTL > 0 && options.TTL <= options.Delay {
		b.invalid("ttl", "Both count from when the router takes a message, so every one would expire before it is due. Make ttl longer than delay.")
	}
	return options
}
