package amqp

import (
	"testing"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/internal/transfer"
	"github.com/wasmrouter/wasmrouter/message"
)

// Both parts need a broker of their own, and one is slow to start.
func TestEncryptedBroker(t *testing.T) {
	t.Parallel()
	rabbit, certificates := testbroker.RabbitAMQPTLS.Private(t), testbroker.SharedCertificates()
	topic := rabbit.Topic(t)
	withPassword, withCertificate := topic.Endpoint(), bridge.Endpoint{URL: topic.URL, TLS: certificates.Mutual}
	withPassword.TLS = certificates.Trusting

	t.Run("Logins", func(t *testing.T) {
		send := func(endpoint bridge.Endpoint) error {
			return transfer.Fill(patient(t), New(endpoint), topic.Address(), 1, withID)
		}
		must(t, send(withPassword))
		must(t, send(withCertificate))
		both := withPassword
		both.TLS = certificates.Mutual
		must(t, send(both))
		both.Password = "wrong"
		mustMention(t, send(both), "refused the login")

		mustMention(t, send(topic.Endpoint()), "certificate")
		stranger := testbroker.NewCertificates()
		stranger.CA = certificates.CA
		if send(bridge.Endpoint{URL: topic.URL, TLS: stranger.Mutual}) == nil {
			t.Error("a certificate from another authority logs in")
		}
	})

	t.Run("RestartKeepsASubscriptionButNotTheID", func(t *testing.T) {
		broker, spec := New(withCertificate), subscription(topic.Address())
		before := openSource(t, broker, spec)
		must(t, transfer.Fill(patient(t), broker, topic.Address(), 3, withID))
		rabbit.Stop()
		must(t, rabbit.Start())
		must(t, transfer.Fill(patient(t), broker, topic.Address(), 3, func(i int) *message.Message { return withID(3 + i) }))
		after := openSource(t, broker, spec)
		for i, delivery := range receive(t, after, 6) {
			if m := delivery.Message; m.ID != withID(i).ID || len(m.Annotations) > 0 {
				t.Errorf("delivery %d is %+v", i, m)
			}
		}
		// A copy of the disk would start as this broker has.
		if id := after.Traits().BrokerID; id == before.Traits().BrokerID || id != brokerID(t, New(withPassword)) {
			t.Errorf("the ID was %q and is %q", before.Traits().BrokerID, id)
		}
	})
}
