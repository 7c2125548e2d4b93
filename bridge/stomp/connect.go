package stomp

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/go-stomp/stomp/v3/frame"

	"github.com/wasmrouter/wasmrouter/bridge"
)

// connectOptions are what a connection that reads messages asks for.
type connectOptions struct {
	// clientID, if set, is a name that ActiveMQ lets one connection have at a time.
	clientID string
	maxBody  int
}

// connect dials, logs in and learns the broker's dialect.
//
// The standard escapes nothing in CONNECT, yet ActiveMQ and RabbitMQ read escapes there, and a
// broker names itself only afterwards. So a backslash goes doubled, and if that is refused, as it is.
func connect(ctx context.Context, endpoint bridge.Endpoint, options connectOptions) (*conn, error) {
	c, err := logIn(ctx, endpoint, options, `\\`)
	if _, refused := errors.AsType[*brokerError](err); !refused {
		return c, err
	}
	password := string(endpoint.Password)
	if strings.Contains(endpoint.Username+password+endpoint.URL.Path, `\`) {
		if c, err := logIn(ctx, endpoint, options, `\`); err == nil {
			return c, nil
		}
	}
	if strings.TrimSpace(password) != password {
		err = fmt.Errorf("%w; the password starts or ends with white space, which ActiveMQ removes", err)
	}
	return nil, err
}

func logIn(ctx context.Context, endpoint bridge.Endpoint, options connectOptions, backslash string) (*conn, error) {
	encrypted, port := endpoint.URL.Scheme == "stomp+ssl", "61613"
	if encrypted {
		port = "61614"
	}
	socket, err := endpoint.Dial(ctx, port, encrypted)
	if err != nil {
		return nil, err
	}
	c := &conn{socket: socket, password: endpoint.Password, silenceLimit: endpoint.SilenceLimit()}
	c.reader = frameReader{in: bufio.NewReaderSize(c, 64<<10), maxBody: options.maxBody}
	stop := context.AfterFunc(ctx, func() { socket.Close() })
	err = c.greet(endpoint, options.clientID, backslash)
	if !stop() {
		err = context.Cause(ctx)
	}
	if err != nil {
		socket.Close()
		return nil, fmt.Errorf("logging in to %s: %w", endpoint.URL.Host, err)
	}
	c.start()
	return c, nil
}

func (c *conn) greet(endpoint bridge.Endpoint, clientID, backslash string) error {
	timeout := endpoint.SilenceLimit()
	// ActiveMQ notices that a sender it has blocked is gone only when a heart-beat
	// of its own fails, so those are frequent whatever the timeout.
	offered, wanted := max(timeout/2, time.Millisecond), max(min(timeout/3, time.Second), time.Millisecond)
	greeting, err := connectFrame(backslash,
		frame.AcceptVersion, "1.2",
		frame.Host, cmp.Or(strings.TrimPrefix(endpoint.URL.Path, "/"), "/"),
		frame.HeartBeat, fmt.Sprintf("%d,%d", offered.Milliseconds(), wanted.Milliseconds()),
		frame.Login, endpoint.Username,
		frame.Passcode, string(endpoint.Password),
		"client-id", clientID,
	)
	if err != nil {
		return err
	}
	started := time.Now()
	if _, err := io.WriteString(c.socket, greeting); err != nil {
		return err
	}
	if err := checkGreeting(c.reader.in); err != nil {
		return err
	}
	reply, err := c.reader.read()
	switch {
	case err != nil:
		return err
	case reply.command == frame.ERROR:
		return newBrokerError(reply, c.password)
	case reply.command != frame.CONNECTED || reply.header(frame.Version) != "1.2":
		return errors.New("the broker does not speak STOMP 1.2")
	}
	c.dialect, c.roundTrip = dialectOf(reply.header(frame.Server), reply.header(frame.Session)), time.Since(started)
	c.reader.rawNames, c.session = c.dialect == activeMQ, reply.header(frame.Session)

	sends, expects, _ := strings.Cut(reply.header(frame.HeartBeat), ",")
	c.promised = agreedInterval(offered, expects)
	c.silenceLimit = 0
	if interval := agreedInterval(wanted, sends); interval > 0 {
		c.silenceLimit = max(timeout, interval*3/2)
	}
	return nil
}

// checkGreeting names the protocol of a port that is often taken for STOMP's.
func checkGreeting(in *bufio.Reader) error {
	const telling = 13 // no answer to CONNECT that is of any use is shorter
	switch start, err := in.Peek(telling); {
	case bytes.HasSuffix(start, []byte("ActiveMQ")):
		return errors.New("this port speaks OpenWire: use ActiveMQ's STOMP connector, by default on port 61613")
	case bytes.HasPrefix(start, []byte("AMQP")):
		return errors.New("this port speaks AMQP: use an amqp:// URL")
	case bytes.HasPrefix(start, []byte("INFO {")):
		return errors.New("this port speaks NATS: use a nats:// URL")
	case bytes.HasPrefix(start, []byte("\x15\x03")):
		return errors.New("this port speaks TLS: use a stomp+ssl:// URL")
	default:
		return err
	}
}

// agreedInterval is the longer of our interval and the broker's, or zero if it wants none.
func agreedInterval(ours time.Duration, milliseconds string) time.Duration {
	theirs, err := strconv.ParseUint(strings.TrimSpace(milliseconds), 10, 32)
	if err != nil || theirs == 0 {
		return 0
	}
	return max(ours, time.Duration(theirs)*time.Millisecond)
}

// connectFrame spells CONNECT, leaving out headers with no value. Every broker takes a colon as it is.
func connectFrame(backslash string, namesAndValues ...string) (string, error) {
	var text strings.Builder
	text.WriteString(frame.CONNECT + "\n")
	for i := 0; i < len(namesAndValues); i += 2 {
		name, value := namesAndValues[i], namesAndValues[i+1]
		if strings.ContainsAny(value, "\r\n\x00") {
			return "", fmt.Errorf("the %s has a line break or NUL in it, which STOMP cannot send", name)
		}
		if value != "" {
			text.WriteString(name + ":" + strings.ReplaceAll(value, `\`, backslash) + "\n")
		}
	}
	return text.String() + "\n\x00", nil
}
