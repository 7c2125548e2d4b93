package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/wasmrouter/wasmrouter/internal/testbroker"
)

// Shovel is part of a RabbitMQ node, so it is measured twice. Both acknowledge after the confirm.
var (
	// shovelInBroker is its fastest set-up, with no connection at all. Its CPU cannot be told from the broker's.
	shovelInBroker = contender{name: "shovel", start: func(ctx context.Context, j *job) (*worker, error) {
		node, err := j.lab.server(ctx, rabbitMQ)
		if err != nil {
			return nil, err
		}
		return startShovel(node, 0, j, "local", "amqp://"+testbroker.Username+":"+testbroker.Password+"@/%2f")
	}}

	// shovelApart runs on a second node that does nothing else, so that node's CPU is Shovel's.
	shovelApart = contender{name: "shovel-apart", start: func(_ context.Context, j *job) (*worker, error) {
		node, err := j.lab.launch("shovel", testbroker.RabbitAMQP)
		if err != nil {
			return nil, err
		}
		return startShovel(node, node.pid, j, "amqp091", j.from.login())
	}}
)

func startShovel(node *server, pid int, j *job, protocol, uri string) (*worker, error) {
	stop, err := node.broker.StartShovel(fmt.Sprintf(`{"ack-mode": "on-confirm",
"src-protocol": %[1]q, "src-uri": %[2]q, "src-queue": %[3]q, "src-predeclared": true,
"dest-protocol": %[1]q, "dest-uri": %[2]q, "dest-queue": %[4]q, "dest-predeclared": true}`, protocol, uri, j.from.name, j.to.name))
	return &worker{pid: pid, stop: func(trouble error) error { return withLog(errors.Join(trouble, stop()), node.broker.Log()) }}, err
}
