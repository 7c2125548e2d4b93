package amqp

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/wasmrouter/wasmrouter/bridge/amqp/management"
	"github.com/wasmrouter/wasmrouter/message"
)

// dialect is what the mapping of addresses and messages depends on.
type dialect struct {
	// product is what the broker calls itself, if anything.
	product  string
	rabbit   bool
	username string
}

const (
	artemisProduct  = "apache-activemq-artemis"
	activeMQProduct = "ActiveMQ"
)

func dialectOf(greeting map[string]any, username string) (dialect, error) {
	product, _ := greeting["product"].(string)
	rabbit := product == "RabbitMQ"
	if version, _ := greeting["version"].(string); rabbit && strings.HasPrefix(version, "3.") {
		return dialect{}, fmt.Errorf("the broker is RabbitMQ %s, and AMQP 1.0 needs 4.0 or later: upgrade it, or use its STOMP plugin", version)
	}
	return dialect{product: product, rabbit: rabbit, username: username}, nil
}

const (
	rabbitQueuePrefix    = "/queues/"
	rabbitExchangePrefix = "/exchanges/"
	rabbitTopicPrefix    = rabbitExchangePrefix + "amq.topic/"
)

// spell is an address as the broker writes it.
func (d dialect) spell(address message.Address) string {
	switch {
	case d.rabbit && (address.Kind == message.Queue || address.Kind == message.TemporaryQueue):
		return management.QueueAddress(address.Name)
	case d.rabbit && address.Kind == message.Topic:
		return rabbitTopicPrefix + url.PathEscape(address.Name)
	default:
		return address.Name
	}
}

// rabbitTemporaryPrefixes start the names that RabbitMQ makes up: for direct
// reply-to, for a queue declared with no name, and for a dynamic link. The last is the STOMP bridge's.
var rabbitTemporaryPrefixes = []string{"amq.rabbitmq.reply-to.", "amq.gen-", "amq.dyn-", "wasmrouter.reply."}

// read is the inverse of spell. kind serves where the text does not tell.
func (d dialect) read(text string, kind message.AddressKind) message.Address {
	address := message.Address{Kind: kind, Name: text}
	if !d.rabbit || kind == message.TemporaryTopic {
		return address
	}
	last := strings.LastIndexByte(text, '/') + 1
	switch name, _ := url.PathUnescape(text[last:]); {
	case name == "":
	case text[:last] == rabbitQueuePrefix:
		address = message.Address{Kind: message.Queue, Name: name}
	case text[:last] == rabbitTopicPrefix:
		return message.Address{Kind: message.Topic, Name: name}
	}
	if kind == message.TemporaryQueue || slices.ContainsFunc(rabbitTemporaryPrefixes, func(prefix string) bool { return strings.HasPrefix(address.Name, prefix) }) {
		address.Kind = message.TemporaryQueue
	}
	return address
}

// resolve checks the address of a source or sink, and recognises a raw one that
// names a queue.
func (d dialect) resolve(address message.Address) (message.Address, error) {
	// RabbitMQ has no temporary topics, so the name of one is as it was written.
	if !d.rabbit || address.Kind != message.Raw && address.Kind != message.TemporaryTopic || strings.HasPrefix(address.Name, rabbitExchangePrefix) {
		return address, nil
	}
	if known := d.read(address.Name, message.Raw); known.Kind != message.Raw {
		return known, nil
	}
	return address, fmt.Errorf("%q is neither /queues/NAME nor /exchanges/NAME/KEY, so RabbitMQ might make it a queue that is not durable: "+
		"use one of those forms, or queue instead of address", address.Name)
}

// maxName keeps the frame that names an address far below any usual limit on frames.
const maxName = 4096

// checkName refuses a name that the broker would take for another, or end the connection over.
func (d dialect) checkName(address message.Address) error {
	switch name, isQueue := address.Name, address.Kind == message.Queue || address.Kind == message.TemporaryQueue; {
	case len(name) > maxName || !utf8.ValidString(name):
		return fmt.Errorf("a name must be UTF-8, of at most %d bytes", maxName)
	case isQueue && d.rabbit && (name == "." || name == ".." || strings.ContainsAny(name, "\r\n")):
		return errors.New("on RabbitMQ a queue's name has no line break, and is not . or .. alone")
	case isQueue && d.product == activeMQProduct && strings.ContainsAny(name, ",?*>"):
		return errors.New("ActiveMQ would not read this as the name of one queue; for a list, a wildcard or options, use address")
	}
	return nil
}

// capabilities tell a broker what an address is, where it might assume another kind.
func capabilities(address message.Address) []string {
	if number := slices.Index(jmsAddressKinds, address.Kind); number >= 0 {
		return []string{jmsAddressCapabilities[number]}
	}
	return nil
}

// rabbitOwnAnnotations steer RabbitMQ's routing, or are how it describes one delivery.
var rabbitOwnAnnotations = []string{"x-cc", "x-exchange", "x-routing-key", "x-delivery-count", "x-acquired-count"}

// carriesAnnotation reports whether an annotation may be sent as one. Keys that
// do not start with "x-" are reserved, and make a broker close the link.
func (d dialect) carriesAnnotation(name string) bool {
	return strings.HasPrefix(name, "x-") && isASCII(name) &&
		!slices.Contains([]string{kindAnnotation, destinationAnnotation, replyToAnnotation, deliveryTimeAnnotation, deliveryDelayAnnotation}, name) &&
		(!d.rabbit || !slices.Contains(rabbitOwnAnnotations, name))
}
