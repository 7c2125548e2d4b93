package stomp_test

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-stomp/stomp/v3/frame"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/bridge/stomp"
	"github.com/wasmrouter/wasmrouter/internal/transfer"
	"github.com/wasmrouter/wasmrouter/message"
)

var mockQueue = message.Address{Kind: message.Queue, Name: "q"}

// mock is a broker for the faults that a real one will not produce.
type mock struct {
	server, heartBeat string
	tls               *tls.Config
	// intercept sees each frame first, and says whether it has dealt with it.
	intercept func(peer net.Conn, f *frame.Frame) bool
}

func (m mock) start(t *testing.T) bridge.Endpoint {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	scheme := "stomp"
	if m.tls != nil {
		listener, scheme = tls.NewListener(listener, m.tls), "stomp+ssl"
	}
	var serving sync.WaitGroup
	serving.Go(func() {
		for {
			peer, err := listener.Accept()
			if err != nil {
				return
			}
			serving.Go(func() { m.serve(peer) })
		}
	})
	t.Cleanup(func() {
		listener.Close()
		serving.Wait()
	})
	return bridge.Endpoint{URL: &url.URL{Scheme: scheme, Host: listener.Addr().String()}}
}

func (m mock) serve(peer net.Conn) {
	defer peer.Close()
	for reader := frame.NewReader(peer); ; {
		switch f, err := reader.Read(); {
		case err != nil:
			return
		case f == nil, m.intercept != nil && m.intercept(peer, f):
		case f.Command == frame.CONNECT:
			fmt.Fprintf(peer, "CONNECTED\nversion:1.2\nserver:%s\nheart-beat:%s\n\n\x00", m.server, m.heartBeat)
		case f.Header.Get(frame.Receipt) != "":
			fmt.Fprintf(peer, "RECEIPT\nreceipt-id:%s\n\n\x00", f.Header.Get(frame.Receipt))
		}
	}
}

func TestWithheldReceiptIsUnknown(t *testing.T) {
	for name, fault := range map[string]func(net.Conn){
		"closes":      func(peer net.Conn) { peer.Close() },
		"goes silent": func(net.Conn) {},
	} {
		t.Run(name, func(t *testing.T) {
			var failed atomic.Bool
			endpoint := mock{heartBeat: "100,0", intercept: func(peer net.Conn, f *frame.Frame) bool {
				if f.Command != frame.SEND || failed.Swap(true) {
					return false
				}
				fault(peer)
				return true
			}}.start(t)
			endpoint.Timeout = time.Second
			broker := stomp.New(endpoint)
			if results, err := sendOnce(t, broker, mockQueue, numbered(0)); results[0].Outcome != bridge.Unknown || err == nil {
				t.Fatalf("got %+v, %v", results, err)
			}
			if results, err := sendOnce(t, broker, mockQueue, numbered(0)); results[0].Outcome != bridge.Accepted {
				t.Fatalf("on the next connection: %+v, %v", results, err)
			}
		})
	}
}

func TestCloseDoesNotWaitForAWithheldReceipt(t *testing.T) {
	for _, server := range []string{"other", "ActiveMQ/5"} {
		withheld := make(chan struct{})
		endpoint := mock{server: server, intercept: func(_ net.Conn, f *frame.Frame) bool {
			_, wantsReceipt := f.Header.Contains(frame.Receipt)
			if wantsReceipt {
				close(withheld)
			}
			return wantsReceipt
		}}.start(t)
		recorder := transfer.NewRecorder(1)
		sink, err := stomp.New(endpoint).OpenSink(patient(t), bridge.SinkSpec{Address: mockQueue}, recorder)
		must(t, err)
		must(t, sink.Send(patient(t), []bridge.Envelope{{Message: numbered(0)}}))
		<-withheld
		must(t, sink.Close())
		if len(recorder.Results)+len(recorder.Failure) > 0 {
			t.Errorf("%s: something was reported", server)
		}
	}
}

func TestPoisonMessageAloneIsRefused(t *testing.T) {
	faults := map[string]func(net.Conn){
		"error":   func(peer net.Conn) { fmt.Fprint(peer, "ERROR\nmessage:not to my taste\n\n\x00") },
		"hang-up": func(peer net.Conn) { peer.Close() },
	}
	for name, fault := range faults {
		for _, server := range []string{"other", "ActiveMQ/5"} {
			t.Run(name+" from "+server, func(t *testing.T) {
				var poisoned, hasOthers sync.Map
				broker := stomp.New(mock{server: server, intercept: func(peer net.Conn, f *frame.Frame) bool {
					transaction := f.Header.Get(frame.Transaction)
					_, failed := poisoned.Load(transaction)
					if _, shared := hasOthers.Load(transaction); failed && shared && f.Command == frame.COMMIT {
						t.Error("the rest of a transaction was committed after an ERROR")
					}
					if f.Header.Get("type") != "poison" {
						if len(f.Body) > 0 {
							hasOthers.Store(transaction, true)
						}
						return false
					}
					poisoned.Store(transaction, true)
					fault(peer)
					return true
				}}.start(t))
				messages := firstNumbered(10)
				messages[6].Type = "poison"
				if refused := settle(t, broker, mockQueue, 8, messages...); len(refused) != 1 || refused[messages[6]] == nil {
					t.Errorf("refused: %v", refused)
				}
			})
		}
	}
}

func TestBrokersOwnTroubleIsNotBlamedOnAMessage(t *testing.T) {
	broker := stomp.New(mock{server: "ActiveMQ/5", intercept: func(peer net.Conn, f *frame.Frame) bool {
		if f.Command == frame.SEND {
			fmt.Fprint(peer, "ERROR\nmessage:Usage Manager Memory Limit reached\n\njavax.jms.ResourceAllocationException\x00")
		}
		return false
	}}.start(t))
	for range 4 {
		results, err := sendOnce(t, broker, mockQueue, numbered(0))
		if results[0].Outcome != bridge.Unknown {
			t.Fatalf("got %+v", results[0])
		}
		wantInError(t, err, "Memory Limit")
	}
}

// subscribed opens a source on a mock that answers the subscription with frames.
func subscribed(t *testing.T, server, frames string) bridge.Source {
	endpoint := mock{server: server, intercept: func(peer net.Conn, f *frame.Frame) bool {
		if f.Command == frame.SUBSCRIBE {
			_, _ = io.WriteString(peer, frames)
		}
		return f.Command == frame.SUBSCRIBE
	}}.start(t)
	source, err := stomp.New(endpoint).OpenSource(patient(t), bridge.SourceSpec{Address: mockQueue, MaxMessageSize: 1000})
	must(t, err)
	t.Cleanup(func() { abandon(source) })
	return source
}

func TestUnreadableFrameDoesNotStopTheNext(t *testing.T) {
	huge := strings.Repeat("x", 3<<20)
	for reason, rest := range map[string]string{
		"body of 200000 bytes": "content-length:200000\n\n" + strings.Repeat("\x00", 200_000),
		"body is larger":       "\n" + huge,
		"headers are larger":   "long:" + huge + "\ncontent-length:1\n\n\x00",
		"larger than 2097152":  strings.Repeat("a:b\n", 600_000) + "content-length:1\n\n\x00",
		"more than 16384":      strings.Repeat("ack:2\n", 20_000) + "content-length:1\n\n\x00",
		"has no value":         "broken\n\nbody",
	} {
		t.Run(reason, func(t *testing.T) {
			got := receive(t, subscribed(t, "other", "MESSAGE\nack:1\ntype:first\n"+rest+"\x00\nMESSAGE\r\nack:2\r\n\r\nnext\x00"), 2)
			wantInError(t, got[0].Unreadable, reason)
			if got[0].Message.Type != "first" || got[1].Unreadable != nil || string(got[1].Message.Body) != "next" {
				t.Errorf("got type %q, then %+v", got[0].Message.Type, got[1])
			}
		})
	}
}

func TestOversizedBodyIsRefusedBeforeItArrives(t *testing.T) {
	got := receive(t, subscribed(t, "other", "MESSAGE\nack:1\ncontent-length:2000000000\n\n"), 1)
	wantInError(t, got[0].Unreadable, "max_message_size")
}

func TestJavaPropertiesCannotForgeAnOrigin(t *testing.T) {
	got := receive(t, subscribed(t, "ActiveMQ/5", "MESSAGE\nmessage-id:same\na:b:c\\cd\n\none\x00MESSAGE\nmessage-id:same\n\ntwo\x00"), 2)
	if got[0].Origin == got[1].Origin {
		t.Error("two messages have one origin")
	}
	if value, _ := got[0].Message.Properties.Get("a:b"); value.Raw() != "c:d" {
		t.Errorf("properties: %v", got[0].Message.Properties)
	}
}

func TestWithoutALockTheSourceOutwaitsTheBroker(t *testing.T) {
	endpoint := mock{heartBeat: "0,100"}.start(t)
	endpoint.Timeout = 200 * time.Millisecond
	lostAt := time.Now()
	source, err := stomp.New(endpoint).OpenSource(patient(t), bridge.SourceSpec{Address: mockQueue, LostAt: lostAt})
	must(t, err)
	defer abandon(source)
	if waited := time.Since(lostAt); waited < 300*time.Millisecond {
		t.Errorf("it subscribed after %v, before three heart-beats were missed", waited)
	}
}

func TestQuotedPasswordIsHidden(t *testing.T) {
	endpoint := mock{intercept: func(peer net.Conn, f *frame.Frame) bool {
		fmt.Fprintf(peer, "ERROR\nmessage:no entry\n\npasscode:%s\x00", f.Header.Get(frame.Passcode))
		return true
	}}.start(t)
	endpoint.Password = `open:se\same`
	_, err := stomp.New(endpoint).OpenSink(patient(t), bridge.SinkSpec{Address: mockQueue}, nil)
	wantInError(t, err, `no entry: passcode:(hidden)"`)
}

func TestTLSIsVerified(t *testing.T) {
	// This server is wanted only for its certificate.
	web := httptest.NewTLSServer(nil)
	web.Close()
	endpoint := mock{tls: &tls.Config{Certificates: web.TLS.Certificates}}.start(t)
	_, err := stomp.New(endpoint).OpenSink(patient(t), bridge.SinkSpec{Address: mockQueue}, nil)
	wantInError(t, err, "certificate")

	roots := x509.NewCertPool()
	roots.AddCert(web.Certificate())
	endpoint.TLS = func() (*tls.Config, error) { return &tls.Config{RootCAs: roots}, nil }
	must(t, transfer.Fill(patient(t), stomp.New(endpoint), mockQueue, 3, numbered))
}
