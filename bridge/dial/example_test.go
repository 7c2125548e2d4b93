package dial_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/bridge/dial"
	"github.com/wasmrouter/wasmrouter/internal/embedded"
	"github.com/wasmrouter/wasmrouter/internal/transfer"
	"github.com/wasmrouter/wasmrouter/message"
	"github.com/wasmrouter/wasmrouter/router"
)

var (
	orders  = message.Address{Kind: message.Queue, Name: "orders"}
	archive = message.Address{Kind: message.Queue, Name: "archive"}
)

func ExampleProducer() {
	ctx, brokerURL, stop := startBroker()
	defer stop()

	producer, err := dial.Producer(ctx, brokerURL, orders)
	check(err)
	urgent := producer.WithPriority(9).WithTTL(time.Minute)

	check(urgent.SendAsync(ctx, &message.Message{Kind: message.Text, Body: []byte("coffee")}, nil))
	check(producer.Send(ctx, &message.Message{Kind: message.Text, Body: []byte("tea")}))
	check(producer.Close(ctx))

	show(ctx, brokerURL, orders, 2)
	// Output:
	// coffee, priority 9
	// tea, priority 4
}

func ExampleURL() {
	ctx, brokerURL, stop := startBroker()
	defer stop()
	producer, err := dial.Producer(ctx, brokerURL, orders)
	check(err)
	check(producer.Send(ctx, &message.Message{Kind: message.Text, Body: []byte("tea")}))
	check(producer.Close(ctx))

	broker, err := dial.URL(brokerURL)
	check(err)
	pipeline, err := router.NewPipeline(router.Route{
		Name: "archive",
		From: router.Origin{Place: router.Place{Broker: broker, Address: orders}, Reader: bridge.Reader{Name: "archiver"}},
		To: []router.Destination{{
			Name:    "archive",
			Place:   router.Place{Broker: broker, Address: archive},
			Options: bridge.Options{}.WithPriority(1),
		}},
	}, slog.Default())
	check(err)
	running, finish := context.WithCancel(ctx)
	finished := make(chan error)
	go func() { finished <- pipeline.Run(running) }()

	show(ctx, brokerURL, archive, 1)
	finish()
	check(<-finished)
	// Output: tea, priority 1
}

// startBroker runs a NATS server that has both queues.
func startBroker() (ctx context.Context, brokerURL string, stop func()) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	dir, err := os.MkdirTemp("", "example")
	check(err)
	server, err := embedded.Start(embedded.Options{Listen: &url.URL{Scheme: "nats", Host: "127.0.0.1:0"}, Dir: dir, Username: "app", Password: "s/cret"})
	check(err)
	broker, err := dial.Broker(bridge.Endpoint{URL: server.URL(), Username: "app", Password: "s/cret", Create: true})
	check(err)
	check(transfer.Fill(ctx, broker, orders, 0, nil))
	check(transfer.Fill(ctx, broker, archive, 0, nil))
	return ctx, "nats://app:s%2Fcret@" + server.URL().Host, func() {
		cancel()
		check(server.Close())
		check(os.RemoveAll(dir))
	}
}

func show(ctx context.Context, brokerURL string, address message.Address, count int) {
	broker, err := dial.URL(brokerURL)
	check(err)
	taken, err := transfer.Take(ctx, broker, address, count)
	check(err)
	for _, m := range taken {
		fmt.Printf("%s, priority %d\n", m.Body, m.Priority.Level())
	}
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
