package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/wasmrouter/wasmrouter/internal/testbroker"
)

// Shovel is part of a RabbitMQ node, so it is measured twice. Both acknowledge after the confirm.
var (
	// shovelInBroker needs no connection. Its CPU cannot be told from the broker's.
	shovelInBroker = contender{name: "shovel", setups: []setup{
		shovel{protocol: "local"}.setup(), shovel{protocol: "amqp091", prefetch: 1000}.setup(),
	}}
	// shovelApart runs on a second node that does nothing else, so that node's CPU is Shovel's.
	shovelApart = contender{name: "shovel-apart", setups: []setup{
		shovel{apart: true, protocol: "amqp091", prefetch: 1000}.setup(), shovel{apart: true, protocol: "amqp091", prefetch: relayWindow}.setup(),
	}}
)

type shovel struct {
	apart    bool
	protocol string
	// prefetch is unset for the local protocol.
	prefetch int
}

func (s shovel) setup() setup {
	if s.prefetch == 0 {
		return setup{s.protocol, s.start}
	}
	return setup{fmt.Sprintf("%s, prefetch %d", s.protocol, s.prefetch), s.start}
}

func (s shovel) start(_ context.Context, j *job) (*worker, error) {
	// A URI with no host means the node itself.
	nodeName, uri := rabbitMQ.kind.Name, "amqp://"+testbroker.Username+":"+testbroker.Password+"@/%2f"
	if s.apart {
		nodeName, uri = "shovel", j.from.login()
	}
	node, err := j.lab.launch(nodeName, rabbitMQ.kind)
	if err != nil {
		return nil, err
	}
	prefetch := ""
	if s.prefetch > 0 {
		prefetch = fmt.Sprintf(`"src-prefetch-count": %d,`, s.prefetch)
	}
	stop, err := node.broker.StartShovel(fmt.Sprintf(`{"ack-mode": "on-confirm", %[5]s
"src-protocol": %[1]q, "src-uri": %[2]q, "src-queue": %[3]q, "src-predeclared": true,
"dest-protocol": %[1]q, "dest-uri": %[2]q, "dest-queue": %[4]q, "dest-predeclared": true}`, s.protocol, uri, j.from.name, j.to.name, prefetch))
	w := &worker{stop: func(trouble error) error { return withLog(errors.Join(trouble, stop()), node.broker.Log()) }}
	if s.apart {
		w.pid = node.pid
	}
	return w, err
}
