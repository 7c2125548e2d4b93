package dial

import (
	"context"
	"errors"
	"net/url"
	"strings"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/message"
)

// URL returns the broker at a URL, which may hold a login. It does not connect.
// For other settings, use [Broker].
func URL(text string) (bridge.Broker, error) {
	// The error of Parse quotes the text, and a late @ means that part of the password was taken for the host.
	parsed, err := url.Parse(text)
	if err != nil || parsed.Host == "" || strings.Contains(parsed.EscapedPath()+parsed.RawQuery+parsed.Fragment, "@") {
		return nil, errors.New("a broker's URL must look like nats://user:password@host:4222, with any of / ? # % in the login escaped")
	}
	password, _ := parsed.User.Password()
	endpoint := bridge.Endpoint{URL: parsed, Username: parsed.User.Username(), Password: bridge.Secret(password)}
	parsed.User = nil
	return Broker(endpoint)
}

// Producer connects to the broker at a URL, to send to the address.
func Producer(ctx context.Context, brokerURL string, address message.Address) (bridge.Producer, error) {
	broker, err := URL(brokerURL)
	if err != nil {
		return bridge.Producer{}, err
	}
	return bridge.OpenProducer(ctx, broker, address)
}
