// Package management declares, binds, inspects and deletes RabbitMQ's queues over AMQP 1.0.
//
// RabbitMQ serves an HTTP-like API on a pair of links at /management. A request
// has the path in "to" and the method in "subject"; its reply has the status in
// "subject".
package management

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/Azure/go-amqp"
)

// Queue describes a queue to declare.
type Queue struct {
	Name string
	// Exclusive makes the queue belong to the connection and end with it. Any
	// other queue is durable.
	Exclusive bool
	// Arguments are RabbitMQ's optional arguments, such as "x-queue-type".
	Arguments map[string]any
}

// StatusError is a request that the broker turned down.
type StatusError struct {
	Status int
	Reason string
}

func (e *StatusError) Error() string { return fmt.Sprintf("%s (status %d)", Shown(e.Reason), e.Status) }

// Shown is a broker's text as it may stand in an error: short, and in quotes unless it is one printable line.
func Shown(text string) string {
	const longest = 400
	if len(text) <= longest && utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return text
	}
	return fmt.Sprintf("%.*q", longest, text)
}

// QueueAddress is the address of a queue, for links and for requests alike.
func QueueAddress(name string) string { return "/queues/" + url.PathEscape(name) }

// Declare creates a queue, unless an equivalent one exists.
func Declare(ctx context.Context, conn *amqp.Conn, queue Queue) error {
	_, err := request(ctx, conn, http.MethodPut, QueueAddress(queue.Name), map[string]any{
		"durable": !queue.Exclusive, "exclusive": queue.Exclusive, "auto_delete": false, "arguments": queue.Arguments,
	})
	return err
}

// Bind makes an exchange route to a queue what matches key. Doing so twice does no harm.
func Bind(ctx context.Context, conn *amqp.Conn, exchange, key, queue string) error {
	_, err := request(ctx, conn, http.MethodPost, "/bindings", map[string]any{
		"source": exchange, "binding_key": key, "destination_queue": queue, "arguments": map[string]any{},
	})
	return err
}

// Delete removes a queue with its messages.
func Delete(ctx context.Context, conn *amqp.Conn, name string) error {
	_, err := request(ctx, conn, http.MethodDelete, QueueAddress(name), amqp.Null{})
	return err
}

// State is what a queue is and holds.
type State struct {
	// Type is "classic", "quorum" or "stream".
	Type      string
	Arguments map[string]any
	// Ready counts the messages that no consumer holds.
	Ready     uint64
	Consumers uint32
}

// Inspect returns a queue's state. It needs no permission.
func Inspect(ctx context.Context, conn *amqp.Conn, name string) (state State, err error) {
	reply, err := request(ctx, conn, http.MethodGet, QueueAddress(name), amqp.Null{})
	fields, _ := reply.(map[string]any)
	state.Type, _ = fields["type"].(string)
	state.Arguments, _ = fields["arguments"].(map[string]any)
	state.Ready, _ = fields["message_count"].(uint64)
	state.Consumers, _ = fields["consumer_count"].(uint32)
	return state, err
}

// request asks again if it overtook the credit for its reply, which go-amqp
// sends in the background. Every request here is safe to repeat.
func request(ctx context.Context, conn *amqp.Conn, method, path string, body any) (any, error) {
	for {
		reply, err := requestOnce(ctx, conn, method, path, body)
		if remote, ok := errors.AsType[*amqp.Error](err); !ok || !strings.HasPrefix(remote.Description, "insufficient credit") {
			return reply, err
		}
	}
}

// requestOnce uses a session of its own, because the broker ends the session of a
// request that the user has no permission for.
func requestOnce(ctx context.Context, conn *amqp.Conn, method, path string, body any) (any, error) {
	const address, linkName = "/management", "management"
	session, err := conn.NewSession(ctx, nil)
	if err != nil {
		return nil, err
	}
	defer session.Close(ctx)

	// The receiver goes first, so that its credit has a round trip in which to leave.
	paired := map[string]any{"paired": true}
	receiver, err := session.NewReceiver(ctx, address, &amqp.ReceiverOptions{
		Name: linkName, Properties: paired, RequestedSenderSettleMode: amqp.SenderSettleModeSettled.Ptr(),
	})
	if err != nil {
		return nil, err
	}
	sender, err := session.NewSender(ctx, address, &amqp.SenderOptions{
		Name: linkName, Properties: paired, SettlementMode: amqp.SenderSettleModeSettled.Ptr(),
	})
	if err != nil {
		return nil, err
	}
	err = sender.Send(ctx, &amqp.Message{
		Properties: &amqp.MessageProperties{MessageID: uint64(1), To: &path, Subject: &method, ReplyTo: new("$me")},
		Value:      body,
	}, nil)
	if err != nil {
		return nil, err
	}
	reply, err := receiver.Receive(ctx, nil)
	if err != nil {
		return nil, err
	}
	var status int
	if reply.Properties != nil && reply.Properties.Subject != nil {
		status, _ = strconv.Atoi(*reply.Properties.Subject)
	}
	if status/100 != 2 {
		return nil, &StatusError{Status: status, Reason: fmt.Sprint(reply.Value)}
	}
	return reply.Value, nil
}
