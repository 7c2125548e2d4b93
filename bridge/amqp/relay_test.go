package amqp

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/http/httptest"
	"net/url"
	"sync"
	"testing"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/bridge/amqp/management"
	"github.com/wasmrouter/wasmrouter/bridge/bridgetest"
	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/internal/transfer"
	"github.com/wasmrouter/wasmrouter/message"
)

// replacer swaps bytes within each write, which is enough for a short frame.
type replacer struct {
	io.Writer
	old, new string
}

func (r replacer) Write(p []byte) (int, error) {
	return r.Writer.Write(bytes.ReplaceAll(p, []byte(r.old), []byte(r.new)))
}

// relay stands in front of the queue's broker, to make it seem what it is not.
// It replaces old with new in both directions, and speaks TLS if given a config.
func relay(t *testing.T, queue *testbroker.Queue, old, new string, config *tls.Config) bridge.Endpoint {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	endpoint := queue.Endpoint()
	endpoint.URL = &url.URL{Scheme: "amqp", Host: listener.Addr().String()}
	if config != nil {
		listener, endpoint.URL.Scheme = tls.NewListener(listener, config), "amqps"
	}
	var running sync.WaitGroup
	t.Cleanup(func() { listener.Close(); running.Wait() })
	forward := func(from, to net.Conn) {
		_, _ = io.Copy(replacer{to, old, new}, from)
		to.Close()
	}
	running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := net.Dial("tcp", queue.URL.Host)
			if err != nil {
				t.Error(err)
				return
			}
			running.Go(func() { forward(client, server) })
			running.Go(func() { forward(server, client) })
		}
	})
	return endpoint
}

func TestOtherBrokers(t *testing.T) {
	ctx, queue := patient(t), testbroker.RabbitAMQP.Shared(t).Queue(t)
	other := New(relay(t, queue, "RabbitMQ", "Other MQ", nil))
	address := message.Address{Name: management.QueueAddress(queue.Name)}
	sent := &message.Message{Kind: message.Text, Body: []byte("hello")}
	must(t, transfer.Fill(ctx, other, address, 1, func(int) *message.Message { return sent }))

	// The broker advertises 30 s, so it may hold a lost connection's messages for 60.
	spec := transfer.SourceSpec(address)
	spec.LostAt = time.Now().Add(-45 * time.Second)
	_, err := other.OpenSource(ctx, spec)
	mustMention(t, err, "more for the broker to take back")

	spec.LostAt = time.Now().Add(-61 * time.Second)
	source := openSource(t, other, spec)
	if differences := bridgetest.Differences(sent, receive(t, source, 1)[0].Message); len(differences) > 0 {
		t.Error(differences)
	}
	_, err = other.OpenSink(ctx, bridge.SinkSpec{Address: message.Address{Name: "/queues/absent"}}, transfer.NewRecorder(1))
	mustMention(t, err, "attaching to /queues/absent")
}

func TestMessageOverAnUnadvertisedLimitIsRefused(t *testing.T) {
	ctx, queue := patient(t), testbroker.RabbitAMQP.Shared(t).QueueWith(t, testbroker.QueueOptions{LimitSize: true})
	// The attach frame now claims 64 MiB instead of 16.
	boastful := New(relay(t, queue, "\x80\x00\x00\x00\x00\x01\x00\x00\x00", "\x80\x00\x00\x00\x00\x04\x00\x00\x00", nil))
	recorder := transfer.NewRecorder(1)
	sink, err := boastful.OpenSink(ctx, bridge.SinkSpec{Address: queue.Address()}, recorder)
	must(t, err)
	defer sink.Close()
	_ = sink.Send(ctx, []bridge.Envelope{{Message: &message.Message{Body: make([]byte, queue.MaxMessageSize+1<<20)}}})
	result, err := recorder.Next(ctx)
	if err != nil || result.Outcome != bridge.Refused {
		t.Fatalf("got %+v, %v", result, err)
	}
	mustMention(t, result.Reason, "> maximum message size")
}

func TestUnreadableMessageHoldsUpNoOther(t *testing.T) {
	ctx, queue := patient(t), testbroker.RabbitAMQP.Shared(t).Queue(t)
	// go-amqp cannot write a char, so a uint becomes one on the way.
	producer := New(relay(t, queue, "\x70\x00\x01\xf6\x00", "\x73\x00\x01\xf6\x00", nil))
	values := []message.Value{message.IntValue(1), message.UIntValue('😀'), message.IntValue(3)}
	must(t, transfer.Fill(ctx, producer, queue.Address(), len(values), func(i int) *message.Message {
		return &message.Message{GroupID: "unit", Properties: message.Properties{{Name: "p", Value: values[i]}}}
	}))

	consumer, spec := New(queue.Endpoint()), transfer.SourceSpec(queue.Address())
	source := openSource(t, consumer, spec)
	got := receive(t, source, 3)
	mustMention(t, got[1].Unreadable, "a char")
	if got[1].Message.GroupID != "unit" {
		t.Errorf("its headers are %+v", got[1].Message)
	}
	must(t, errors.Join(got[0].Unreadable, got[2].Unreadable, source.Ack([]bridge.Tag{got[0].Tag, got[2].Tag}), source.Close(ctx)))
	mustMention(t, receive(t, openSource(t, consumer, spec), 1)[0].Unreadable, "a char")
}

func TestTLS(t *testing.T) {
	ctx, queue := patient(t), testbroker.RabbitAMQP.Shared(t).Queue(t)
	certified := httptest.NewTLSServer(nil)
	certified.Close()
	endpoint := relay(t, queue, "", "", &tls.Config{Certificates: certified.TLS.Certificates})
	send := func() error {
		return transfer.Fill(ctx, New(endpoint), queue.Address(), 1, func(int) *message.Message { return &message.Message{} })
	}
	mustMention(t, send(), "certificate")

	roots := x509.NewCertPool()
	roots.AddCert(certified.Certificate())
	endpoint.TLS = func() (*tls.Config, error) { return &tls.Config{RootCAs: roots}, nil }
	must(t, send())
}
