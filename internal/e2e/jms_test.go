package e2e

import (
	"bufio"
	"encoding/base64"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/internal/transfer"
	"github.com/wasmrouter/wasmrouter/message"
)

// javaClient is testdata/Client.java, running.
type javaClient struct {
	commands io.Writer
	answers  *bufio.Scanner
	log      lockedBuffer
}

func startJavaClient(t *testing.T, activeMQ *testbroker.Broker) *javaClient {
	command, client := activeMQ.JavaClient(t, "testdata/Client.java"), &javaClient{}
	stdin, err := command.StdinPipe()
	must(t, err)
	stdout, err := command.StdoutPipe()
	must(t, err)
	client.commands, client.answers, command.Stderr = stdin, bufio.NewScanner(stdout), &client.log
	must(t, command.Start())
	t.Cleanup(func() { _ = command.Wait() }) // the end of the test has killed it
	return client
}

func (c *javaClient) tell(t *testing.T, verb string, queue *testbroker.Queue, argument string) {
	t.Helper()
	_, err := fmt.Fprintln(c.commands, verb, queue.Name, argument)
	must(t, err)
}

func (c *javaClient) answer(t *testing.T) string {
	t.Helper()
	if !c.answers.Scan() {
		t.Fatalf("the Java client has ended:\n%s", c.log.String())
	}
	return c.answers.Text()
}

func (c *javaClient) ask(t *testing.T, verb string, queue *testbroker.Queue, argument string) string {
	t.Helper()
	c.tell(t, verb, queue, argument)
	return c.answer(t)
}

func (c *javaClient) expect(t *testing.T, want string) {
	t.Helper()
	if got := c.answer(t); got != want {
		t.Errorf("Java got %q, not %q", got, want)
	}
}

// orderLikeJava has the headers that the Java client sets on what it sends, and shows of what it gets.
func orderLikeJava(kind message.BodyKind, body string) *message.Message {
	return &message.Message{
		Type: "order", Properties: message.Properties{{Name: "region", Value: message.StringValue("EU")}},
		Kind: kind, Body: []byte(body),
	}
}

func TestJavaClient(t *testing.T) {
	const text, binary = "Grüße 😀 from 東京", "\x00\xff\xed\xa0\xbd\n\x00"
	bodies := []struct {
		kind         message.BodyKind
		body, inJava string
	}{{message.Text, text, text}, {message.Bytes, binary, base64.StdEncoding.EncodeToString([]byte(binary))}}
	activeMQ := testbroker.ActiveMQ.Shared(t)
	java := startJavaClient(t, activeMQ)

	for _, kind := range []testbroker.Kind{testbroker.RabbitAMQP, testbroker.NATS} {
		t.Run(kind.Name, func(t *testing.T) {
			javaOut, javaIn, farIn, farOut := activeMQ.Queue(t), activeMQ.Queue(t), kind.Shared(t).Queue(t), kind.Shared(t).Queue(t)
			startRouter(t, routeConfig(javaOut, farIn)+fmt.Sprintf(
				"route \"back\" {\n from \"to\" { queue = %q }\n to \"from\" { queue = %q }\n}\n", farOut.Name, javaIn.Name))

			for _, b := range bodies {
				id := java.ask(t, b.kind.String(), javaOut, b.inJava)
				m := take(t, farIn, 1)[0]
				if region, _ := m.Properties.Get("region"); m.Kind != b.kind || string(m.Body) != b.body || m.ID != id || m.Type != "order" || region.String() != "EU" {
					t.Errorf("Java's %v message %s arrived as %+v", b.kind, id, m)
				}
				send(t, farOut, orderLikeJava(b.kind, b.body))
				java.tell(t, "receive", javaIn, "")
				java.expect(t, fmt.Sprint("order EU ", b.kind, " ", b.inJava))
			}

			java.tell(t, "request", javaOut, text)
			request := take(t, farIn, 1)[0]
			reply := orderLikeJava(message.Text, "re: "+string(request.Body))
			reply.CorrelationID = request.ID
			must(t, transfer.Fill(patient(t), bridgeTo(t, farIn), request.ReplyTo, 1, func(int) *message.Message { return reply }))
			java.expect(t, "order EU text re: "+text)
		})
	}

	t.Run("awkward bodies", func(t *testing.T) {
		from, to := testbroker.NATS.Shared(t).Queue(t), activeMQ.Queue(t)
		send(t, from, orderLikeJava(message.Text, "héllo"), orderLikeJava(message.Text, ""),
			orderLikeJava(message.Bytes, "\x00\xff\x00"), orderLikeJava(message.Text, "before\x00after"))
		startRouter(t, routeConfig(from, to, `order = "total"`))
		for _, want := range []string{"text héllo", "text ", "bytes AP8A", "text before\x00after"} {
			java.tell(t, "receive", to, "")
			java.expect(t, "order EU "+want)
		}
	})

	t.Run("map", func(t *testing.T) {
		from, to := activeMQ.Queue(t), testbroker.NATS.Shared(t).Queue(t)
		id := java.ask(t, "map", from, "tea")
		running := startRouter(t, routeConfig(from, to))
		eventually(t, "the message is held", func() bool { return strings.Contains(running.operate("held", "list"), id) })
		expectText(t, running.operate("held", "list"), "Map")
		running.stop()
		expectEmpty(t, to)
		java.tell(t, "receive", from, "")
		java.expect(t, "order EU map tea")
	})
}
