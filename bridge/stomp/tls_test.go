package stomp_test

import (
	"testing"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/bridge/stomp"
	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/internal/transfer"
)

func TestLoginsOverTLS(t *testing.T) {
	t.Parallel()
	queue, certificates := testbroker.RabbitSTOMPTLS.Private(t).MissingQueue(testbroker.QueueOptions{}), testbroker.SharedCertificates()
	send := func(endpoint bridge.Endpoint) error {
		endpoint.URL = queue.URL
		return transfer.Fill(patient(t), stomp.New(endpoint), queue.Address(), 1, numbered)
	}
	must(t, send(bridge.Endpoint{TLS: certificates.Trusting, Username: testbroker.Username, Password: testbroker.Password}))
	must(t, send(bridge.Endpoint{TLS: certificates.Mutual}))
	wantInError(t, send(bridge.Endpoint{TLS: certificates.Trusting}), "logging in")
	wantInError(t, send(bridge.Endpoint{TLS: testbroker.NewCertificates().Mutual}), "certificate")
}
