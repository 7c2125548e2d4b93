package amqp

import "github.com/wasmrouter/wasmrouter/message"

// descriptorNames are the symbols that the standard lets a peer write in place of each number.
var descriptorNames = map[string]uint64{
	"amqp:open:list": performativeOpen, "amqp:begin:list": performativeBegin, "amqp:attach:list": performativeAttach,
	"amqp:flow:list": performativeFlow, "amqp:transfer:list": performativeTransfer, "amqp:disposition:list": performativeDisposition,
	"amqp:detach:list": performativeDetach, "amqp:end:list": performativeEnd,

	"amqp:received:list": stateReceived, "amqp:accepted:list": stateAccepted, "amqp:rejected:list": stateRejected,
	"amqp:released:list": stateReleased, "amqp:modified:list": stateModified,

	"amqp:header:list": sectionHeader, "amqp:delivery-annotations:map": sectionDeliveryAnnotations,
	"amqp:message-annotations:map": sectionAnnotations, "amqp:properties:list": sectionProperties,
	"amqp:application-properties:map": sectionApplicationProperties, "amqp:data:binary": sectionData,
	"amqp:amqp-sequence:list": sectionSequence, "amqp:amqp-value:*": sectionValue, "amqp:footer:map": sectionFooter,
}

// descriptorNumber is zero for a name that is not known.
func descriptorNumber(descriptor message.Value) uint64 {
	if descriptor.Type() == message.TypeSymbol {
		return descriptorNames[descriptor.Raw()]
	}
	return descriptor.Uint()
}
