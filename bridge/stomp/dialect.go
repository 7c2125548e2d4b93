package stomp

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-stomp/stomp/v3/frame"

	"github.com/wasmrouter/wasmrouter/internal/wire"
	"github.com/wasmrouter/wasmrouter/message"
)

// dialect is how one make of broker reads STOMP's headers.
type dialect struct {
	headers wire.Protocol
	// hasBodyKinds says that a frame with a content-length is a JMS BytesMessage,
	// and one without a TextMessage, or a kind that the broker cannot convert.
	hasBodyKinds bool
}

const (
	persistentHeader  = "persistent"
	redeliveredHeader = "redelivered"
	bodyKindHeader    = "amq-msg-type"
	// RabbitMQ's own: the time to live, the checked user, and a quorum queue's count.
	ttlHeader           = "expiration"
	userHeader          = "user-id"
	deliveryCountHeader = "x-delivery-count"

	// maxShortString is RabbitMQ's limit on a header's name and on most of its own headers.
	maxShortString = 255
)

var (
	activeMQ = &dialect{hasBodyKinds: true, headers: wire.Protocol{
		Names: jmsNames, IsControl: isControl(bodyKindHeader, "JMSXGroupFirstForConsumer"),
		CarriesName: jmsCarriesName, CarriesValue: carriesValue,
		Spell: spellForActiveMQ, Read: readCommon, GroupAsUnit: true,
	}}
	artemis = &dialect{hasBodyKinds: true, headers: wire.Protocol{
		Names: jmsNames, IsControl: isControl("destination-type", "__AMQ_CID", "_AMQ_ROUTING_TYPE"),
		CarriesName: jmsCarriesName, CarriesValue: carriesValue, Spell: spellForJMS, Read: readCommon,
	}}
	rabbitMQ = &dialect{headers: wire.Protocol{
		Names: rabbitNames, IsControl: isControl(persistentHeader, ttlHeader, userHeader, deliveryCountHeader),
		CarriesName: rabbitCarriesName, CarriesValue: carriesValue, Spell: spellForRabbitMQ, Read: readRabbitMQ,
	}}
	generic = &dialect{headers: wire.Protocol{
		Names: jmsNames, IsControl: isControl(),
		CarriesName: jmsCarriesName, CarriesValue: carriesValue, Spell: spellCommon, Read: readCommon,
	}}
)

var rabbitSession = regexp.MustCompile(`^session-[\w-]{22}$`)

// dialectOf reads a greeting. RabbitMQ can be set to hide its name, but not the form of its sessions'.
func dialectOf(server, session string) *dialect {
	if server == "" && rabbitSession.MatchString(session) {
		return rabbitMQ
	}
	switch product, _, _ := strings.Cut(server, "/"); product {
	case "ActiveMQ":
		return activeMQ
	case "ActiveMQ-Artemis":
		return artemis
	case "RabbitMQ":
		return rabbitMQ
	default:
		return generic
	}
}

// commonNames are the names that every broker shares.
func commonNames() wire.FieldNames {
	names := wire.JMSNames
	names[wire.CorrelationID], names[wire.Type], names[wire.ReplyTo] = "correlation-id", "type", "reply-to"
	names[wire.Priority], names[wire.Timestamp] = "priority", "timestamp"
	names[wire.ContentType], names[wire.ContentEncoding] = frame.ContentType, "content-encoding"
	return names
}

var jmsNames, rabbitNames = func() (jms, rabbit wire.FieldNames) {
	jms, rabbit = commonNames(), commonNames()
	jms[wire.DeliveryMode], jms[wire.Expiration] = persistentHeader, "expires"
	rabbit[wire.ID] = "amqp-message-id"
	return jms, rabbit
}()

// isControl matches the headers of STOMP itself, and a broker's own.
func isControl(own ...string) func(string) bool {
	names := append([]string{
		frame.Destination, frame.MessageId, frame.Subscription, frame.Ack, frame.ContentLength,
		frame.Receipt, frame.Transaction, redeliveredHeader,
	}, own...)
	return func(name string) bool { return slices.Contains(names, name) }
}

// carriesValue leaves out a carriage return, which older brokers do not unescape.
func carriesValue(value string) bool {
	return utf8.ValidString(value) && strings.IndexByte(value, '\r') < 0 && strings.IndexByte(value, 0) < 0
}

// carriesName leaves out all that needs an escape, since ActiveMQ reads none in a name.
func carriesName(name string) bool {
	return name != "" && len(name) <= maxShortString && carriesValue(name) &&
		!strings.ContainsAny(name, ":\\\n") && strings.TrimSpace(name) == name
}

// jmsCarriesName leaves out the properties that a JMS broker acts on or takes for a header.
func jmsCarriesName(name string) bool {
	_, isHeader := jmsNames.Field(name)
	_, isJMSHeader := wire.JMSNames.Field(name)
	switch name {
	case "transformation", "scheduledJobId", "JMSRedelivered", "JMSXDeliveryCount", "JMSDestination":
		return false
	}
	return carriesName(name) && !isHeader && (!isJMSHeader || !strings.HasPrefix(name, "JMS")) &&
		!strings.HasPrefix(strings.TrimLeft(name, "_"), "AMQ_")
}

// rabbitCarriesName leaves out the headers that route a message or declare a queue.
func rabbitCarriesName(name string) bool {
	_, isHeader := rabbitNames.Field(name)
	switch name {
	case "CC", "BCC", "durable", "exclusive", "auto-delete", "x-expires", "x-message-ttl", "x-death", "x-delay":
		return false
	}
	for _, prefix := range [...]string{"x-max-", "x-queue-", "x-stream-", "x-dead-letter-"} {
		if strings.HasPrefix(name, prefix) {
			return false
		}
	}
	return carriesName(name) && !isHeader
}

func spellCommon(field wire.Field, text string) string {
	switch field {
	case wire.DeliveryMode:
		return "false"
	case wire.ReplyTo:
		// Any other address could make a broker create a queue, or refuse the message.
		address := message.ParseAddress(text)
		if (address.Kind == message.Queue || address.Kind == message.Topic) && isPlainName(address.Name) {
			return addressPrefixes[address.Kind] + address.Name
		}
		return ""
	}
	return text
}

func isPlainName(name string) bool {
	return carriesValue(name) && name != "" && !strings.ContainsAny(name, "/,?% \t\n")
}

func readCommon(field wire.Field, text string) string {
	switch field {
	case wire.DeliveryMode:
		switch text {
		case "true":
			return wire.Persistent
		case "false":
			return wire.NonPersistent
		}
	case wire.ReplyTo:
		if address := parseAddress(text); address.Kind != message.Raw {
			return address.String()
		}
	}
	return text
}

func spellForJMS(field wire.Field, text string) string {
	switch {
	case field == wire.Priority && len(text) > 1:
		return "9"
	case field == wire.UserID:
		return "" // The broker puts the sender's own login there, or nothing.
	}
	return spellCommon(field, text)
}

func spellForActiveMQ(field wire.Field, text string) string {
	switch field {
	case wire.GroupID, wire.GroupSeq:
		return "" // It takes these, but does not deliver them over STOMP.
	case wire.ReplyTo:
		address := message.ParseAddress(text)
		if address.Kind >= message.TemporaryQueue && strings.HasPrefix(address.Name, "ID:") && isPlainName(address.Name) {
			return addressPrefixes[address.Kind] + address.Name
		}
	}
	return spellForJMS(field, text)
}

func spellForRabbitMQ(field wire.Field, text string) string {
	switch field {
	case wire.DeliveryMode:
		return text
	case wire.Timestamp:
		if text[0] == '-' || len(text) <= 3 {
			return ""
		}
		return text[:len(text)-3]
	case wire.ReplyTo:
		if name, isBare := spellRabbitReplyTo(message.ParseAddress(text)); isBare {
			text = name
		} else {
			text = spellCommon(field, text)
		}
	case wire.GroupID, wire.UserID:
		return text
	}
	// A stand-in for text that is not UTF-8 would be longer still.
	if len(text) > maxShortString || !utf8.ValidString(text) {
		return ""
	}
	return text
}

// latestSeconds tells a timestamp in seconds, as AMQP 0-9-1 has it, from one in
// milliseconds, as many clients write it. It is in the year 5138, or else 1973.
const latestSeconds = 100_000_000_000

func readRabbitMQ(field wire.Field, text string) string {
	if field == wire.ReplyTo {
		return readRabbitReplyTo(text).String()
	}
	if field == wire.Timestamp {
		if seconds, err := strconv.ParseUint(text, 10, 64); err == nil && seconds < latestSeconds {
			return text + "000"
		}
	}
	return readCommon(field, text)
}
