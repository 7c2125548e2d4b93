package dial_test

import (
	"net/url"
	"reflect"
	"strings"
	"testing"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/bridge/amqp"
	"github.com/wasmrouter/wasmrouter/bridge/dial"
	"github.com/wasmrouter/wasmrouter/bridge/http"
	"github.com/wasmrouter/wasmrouter/bridge/nats"
	"github.com/wasmrouter/wasmrouter/bridge/stomp"
)

func endpoint(scheme string) bridge.Endpoint {
	return bridge.Endpoint{URL: &url.URL{Scheme: scheme, Host: "127.0.0.1"}}
}

func TestEachSchemeGetsItsBridge(t *testing.T) {
	webhook := func(at bridge.Endpoint) bridge.Broker { return http.Webhook(at, http.WebhookOptions{}) }
	for scheme, want := range map[string]func(bridge.Endpoint) bridge.Broker{
		"amqp": amqp.New, "amqps": amqp.New, "stomp": stomp.New, "stomp+ssl": stomp.New, "nats": nats.New, "tls": nats.New,
		"http": webhook, "https": webhook,
	} {
		got, err := dial.Broker(endpoint(scheme))
		if err != nil || reflect.TypeOf(got) != reflect.TypeOf(want(endpoint(scheme))) {
			t.Errorf("%s: got %T, %v", scheme, got, err)
		}
	}
}

func TestAnUnknownSchemeListsTheKnown(t *testing.T) {
	_, err := dial.Broker(endpoint("kafka"))
	if err == nil || !strings.Contains(err.Error(), `"kafka"`) || !strings.Contains(err.Error(), "stomp+ssl://") {
		t.Errorf("got %v", err)
	}
	if _, err := dial.Broker(bridge.Endpoint{}); err == nil {
		t.Error("an endpoint with no URL was accepted")
	}
}
