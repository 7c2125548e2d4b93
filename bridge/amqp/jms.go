package amqp

import (
	"encoding/hex"
	"fmt"
	"strings"

	"github.com/wasmrouter/wasmrouter/message"
)

// The names and numbers in which Qpid JMS says what AMQP has no field for.
const (
	kindAnnotation         = "x-opt-jms-msg-type"
	destinationAnnotation  = "x-opt-jms-dest"
	replyToAnnotation      = "x-opt-jms-reply-to"
	deliveryTimeAnnotation = "x-opt-delivery-time"
	// deliveryDelayAnnotation has been served by the time it is read, and would be again.
	deliveryDelayAnnotation = "x-opt-delivery-delay"
	replyGroupProperty      = "JMS_AMQP_REPLY_TO_GROUP_ID"
	objectContentType       = "application/x-java-serialized-object"
)

// footerAnnotation holds a message's footer while it is away from AMQP.
const footerAnnotation = "amqp:footer"

// Each kind's number is its place in the list.
var (
	jmsBodyKinds           = []message.BodyKind{message.None, message.Object, message.Map, message.Bytes, message.Stream, message.Text}
	jmsAddressKinds        = []message.AddressKind{message.Queue, message.Topic, message.TemporaryQueue, message.TemporaryTopic}
	jmsAddressCapabilities = []string{"queue", "topic", "temporary-queue", "temporary-topic"}
)

// numbered is the kind that an annotation names, or the zero kind.
func numbered[Kind any](kinds []Kind, annotation message.Value) (kind Kind) {
	if annotation.Type() == message.TypeByte && annotation.Uint() < uint64(len(kinds)) {
		return kinds[annotation.Uint()]
	}
	return kind
}

// An ID that is not a string is spelled with a prefix. A string that would be
// mistaken for one gets a prefix too.
const (
	uuidPrefix   = "ID:AMQP_UUID:"
	ulongPrefix  = "ID:AMQP_ULONG:"
	binaryPrefix = "ID:AMQP_BINARY:"
	stringPrefix = "ID:AMQP_STRING:"
)

func formatID(id message.Value) string {
	switch id.Type() {
	case message.TypeUUID:
		return uuidPrefix + id.String()
	case message.TypeULong:
		return ulongPrefix + id.String()
	case message.TypeBytes:
		return fmt.Sprintf("%s%X", binaryPrefix, id.Raw())
	}
	text := id.String()
	if parseID(text).Raw() != text {
		return stringPrefix + text
	}
	return text
}

// parseID is the inverse of formatID.
func parseID(text string) message.Value {
	bare := text
	for strings.HasPrefix(bare, stringPrefix) {
		bare = bare[len(stringPrefix):]
	}
	var typed message.Value
	if rest, found := strings.CutPrefix(bare, uuidPrefix); found {
		typed, _ = message.ParseValue(message.TypeUUID, rest)
	} else if rest, found := strings.CutPrefix(bare, ulongPrefix); found {
		typed, _ = message.ParseValue(message.TypeULong, rest)
	} else if rest, found := strings.CutPrefix(bare, binaryPrefix); found {
		content, _ := hex.DecodeString(rest)
		typed = message.BytesValue(content)
	}
	switch {
	case typed.Type() == message.TypeNull || formatID(typed) != bare:
		return message.StringValue(text)
	case bare != text:
		return message.StringValue(text[len(stringPrefix):])
	default:
		return typed
	}
}
