package stomp

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/go-stomp/stomp/v3/frame"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/message"
)

var addressPrefixes = [...]string{
	message.Queue: "/queue/", message.Topic: "/topic/",
	message.TemporaryQueue: "/remote-temp-queue/", message.TemporaryTopic: "/remote-temp-topic/",
}

const (
	// RabbitMQ's prefixes for a queue that it is not to declare.
	existingQueuePrefix = "/amq/queue/"
	replyQueuePrefix    = "/reply-queue/"
	// ownReplyQueue starts the name of a temporary queue that a router makes on RabbitMQ.
	ownReplyQueue = "wasmrouter.reply."
)

// destination is the header that reaches an address. Only a receiver's topic may have wildcards.
func (d *dialect) destination(address message.Address, role role) (string, error) {
	header, err := d.spell(address, role)
	if err != nil {
		return "", fmt.Errorf("it %w: %w", bridge.ErrBadAddress, err)
	}
	return header, nil
}

func (d *dialect) spell(address message.Address, role role) (string, error) {
	name := address.Name
	switch {
	case name == "" || !carriesValue(name):
		return "", errors.New("STOMP cannot spell this name")
	case d == activeMQ && !fitsActiveMQLine(frame.Destination, addressPrefixes[address.Kind]+name):
		return "", fmt.Errorf("over STOMP, ActiveMQ takes no header of over %d bytes", activeMQMaxLine)
	case address.Kind == message.Raw:
		return name, nil
	case d == rabbitMQ && (len(name) > maxShortString || strings.Contains(name, "%2F") || strings.Contains(name, "\n")):
		return "", fmt.Errorf("over STOMP, RabbitMQ takes no name with %%2F or a line break in it, or of over %d bytes", maxShortString)
	case d == activeMQ && (strings.ContainsAny(name, ",?") || name[0] <= ' ' || name[len(name)-1] <= ' ' || // Java trims these
		address.Kind != message.Topic && strings.ContainsAny(name, "*>")):
		return "", fmt.Errorf("ActiveMQ would not read this as the name of one %s; for a list, a wildcard or options, use address", address.Kind)
	case address.IsTemporary() && d == rabbitMQ:
		return replyQueuePrefix + name, nil
	case address.IsTemporary() && d != activeMQ:
		return "", errors.New("over STOMP, only ActiveMQ Classic and RabbitMQ have temporary addresses")
	case address.Kind == message.Topic:
		var err error
		if name, err = d.spellTopic(name, role); err != nil {
			return "", err
		}
	}
	if d == rabbitMQ {
		name = strings.ReplaceAll(name, "/", "%2F")
	}
	return addressPrefixes[address.Kind] + name, nil
}

func isWildcard(segment string) bool { return segment == "*" || segment == ">" }

func hasWildcard(topic string) bool {
	return slices.ContainsFunc(strings.Split(topic, "."), isWildcard)
}

func (d *dialect) spellTopic(name string, role role) (string, error) {
	segments := strings.Split(name, ".")
	for i, segment := range segments {
		switch {
		case isWildcard(segment) && role == sending:
			return "", errors.New("a message cannot be sent to a wildcard")
		case isWildcard(segment) && d == generic:
			return "", errors.New("this broker's wildcards are not known; spell them its way with address")
		case segment == ">" && i < len(segments)-1:
			return "", errors.New("> must be the last segment")
		case segment == ">" && d != activeMQ:
			segments[i] = "*.#"
		case isWildcard(segment):
		case d == activeMQ && (segment == "" || strings.TrimSpace(segment) != segment || strings.ContainsAny(segment, "*>")),
			d != activeMQ && segment == "#":
			return "", fmt.Errorf("the broker would not take the segment %q as it is; for its own syntax, use address", segment)
		}
	}
	if d == activeMQ && (name == ">" || name == "*.>" || strings.HasPrefix(name, "*.*.")) {
		return "", errors.New("this would also match ActiveMQ's own advisory topics; name the first segment")
	}
	return strings.Join(segments, "."), nil
}

// matchTopic reports whether a topic matches a pattern, or else is only the start of
// a match. ActiveMQ delivers those too, as its > also stands for no segment.
func matchTopic(pattern, topic string) (matches, tooShort bool) {
	for {
		wanted, restWanted, wantsMore := strings.Cut(pattern, ".")
		segment, rest, hasMore := strings.Cut(topic, ".")
		switch {
		case wanted == ">":
			return true, false
		case wanted != "*" && wanted != segment:
			return false, false
		case !wantsMore || !hasMore:
			return wantsMore == hasMore, wantsMore
		}
		pattern, topic = restWanted, rest
	}
}

// parseAddress reads a destination or reply-to header. What has no known prefix is raw.
func parseAddress(text string) message.Address {
	for kind := message.Queue; kind <= message.TemporaryTopic; kind++ {
		if name, found := strings.CutPrefix(text, addressPrefixes[kind]); found {
			return message.Address{Kind: kind, Name: name}
		}
	}
	return message.Address{Name: text}
}

// parseDestination reads where a message was delivered from.
func (d *dialect) parseDestination(text string) message.Address {
	address := parseAddress(text)
	if d == rabbitMQ && address.Kind != message.Raw {
		if name, err := url.PathUnescape(address.Name); err == nil {
			address.Name = name
		}
	}
	return address
}

// rabbitQueue tells a temporary queue by its name: only the broker makes those that start with "amq.".
func rabbitQueue(name string) message.Address {
	if strings.HasPrefix(name, "amq.") || strings.HasPrefix(name, ownReplyQueue) {
		return message.Address{Kind: message.TemporaryQueue, Name: name}
	}
	return message.Address{Kind: message.Queue, Name: name}
}

// spellRabbitReplyTo gives a queue's bare name, which RabbitMQ shows to each protocol in its own form.
func spellRabbitReplyTo(address message.Address) (text string, isBare bool) {
	return address.Name, isPlainName(address.Name) && rabbitQueue(address.Name) == address
}

func readRabbitReplyTo(text string) message.Address {
	text = strings.TrimPrefix(text, replyQueuePrefix)
	if escaped, isAMQP := strings.CutPrefix(text, "/queues/"); isAMQP {
		if name, err := url.PathUnescape(escaped); err == nil {
			return rabbitQueue(name)
		}
	}
	if text == "" || text[0] == '/' {
		return parseAddress(text)
	}
	if address := message.ParseAddress(text); address.Kind != message.Raw {
		return address
	}
	return rabbitQueue(text)
}
