package amqp

import (
	"fmt"
	"net/url"
	"slices"
	"strings"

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

const artemisProduct = "apache-activemq-artemis"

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
	case d.rabbit && address.Kind == message.Queue:
		return management.QueueAddress(address.Name)
	case d.rabbit && address.Kind == message.Topic:
		return rabbitTopicPrefix + url.PathEscape(address.Name)
	default:
		return address.Name
	}
}

// read is the inverse of spell. kind serves where the text does not tell.
func (d dialect) read(text string, kind message.AddressKind) message.Address {
	if d.rabbit && kind < message.TemporaryQueue {
		last := strings.LastIndexByte(text, '/') + 1
		switch name, _ := url.PathUnescape(text[last:]); {
		case name == "":
		case text[:last] == rabbitQueuePrefix:
			return message.Address{Kind: message.Queue, Name: name}
		case text[:last] == rabbitTopicPrefix:
			return message.Address{Kind: message.Topic, Name: name}
		}
	}
	return message.Address{Kind: kind, Name: text}
}

// resolve checks the address of a source or sink, and recognises a raw one that
// names a queue.
func (d dialect) resolve(address message.Address) (message.Address, error) {
	switch {
	case address.Kind != message.Queue && address.Kind != message.Raw:
		return address, fmt.Errorf("%v: the AMQP bridge serves queues and raw addresses only", address)
	case address.Kind == message.Queue || !d.rabbit || strings.HasPrefix(address.Name, rabbitExchangePrefix):
		return address, nil
	}
	if known := d.read(address.Name, message.Raw); known.Kind == message.Queue {
		return known, nil
	}
	return address, fmt.Errorf("%q is neither /queues/NAME nor /exchanges/NAME/KEY, so RabbitMQ might make it a queue that is not durable: "+
		"use one of those forms, or queue instead of address", address.Name)
}

// capabilities tell a broker that an address is a queue, where it might assume a topic.
func capabilities(address message.Address) []string {
	if address.Kind == message.Queue {
		return []string{"queue"}
	}
	return nil
}

// rabbitOwnAnnotations steer RabbitMQ's routing, or are how it describes one delivery.
var rabbitOwnAnnotations = []string{"x-cc", "x-exchange", "x-routing-key", "x-delivery-count", "x-acquired-count"}

// carriesAnnotation reports whether an annotation may be sent as one. Keys that
// do not start with "x-" are reserved, and make a broker close the link.
func (d dialect) carriesAnnotation(name string) bool {
	return strings.HasPrefix(name, "x-") && isASCII(name) &&
		!slices.Contains([]string{kindAnnotation, destinationAnnotation, replyToAnnotation, deliveryTimeAnnotation}, name) &&
		(!d.rabbit || !slices.Contains(rabbitOwnAnnotations, name))
}
