// Package dial picks the bridge for a broker's URL.
package dial

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/bridge/amqp"
	"github.com/wasmrouter/wasmrouter/bridge/http"
	"github.com/wasmrouter/wasmrouter/bridge/nats"
	"github.com/wasmrouter/wasmrouter/bridge/stomp"
)

var bridges = map[string]func(bridge.Endpoint) bridge.Broker{
	"amqp": amqp.New, "amqps": amqp.New,
	"stomp": stomp.New, "stomp+ssl": stomp.New,
	"nats": nats.New, "tls": nats.New,
	"http": webhook, "https": webhook,
}

func webhook(endpoint bridge.Endpoint) bridge.Broker {
	return http.Webhook(endpoint, http.WebhookOptions{})
}

// Broker returns the broker at the endpoint. It does not connect.
func Broker(endpoint bridge.Endpoint) (bridge.Broker, error) {
	if endpoint.URL == nil {
		return nil, errors.New("the broker has no URL")
	}
	newBroker, known := bridges[endpoint.URL.Scheme]
	if !known {
		return nil, fmt.Errorf("a broker's URL must start with one of %s://, not with %q",
			strings.Join(slices.Sorted(maps.Keys(bridges)), "://, "), endpoint.URL.Scheme)
	}
	return newBroker(endpoint), nil
}
