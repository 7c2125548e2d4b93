package http_test

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
	httpbridge "github.com/wasmrouter/wasmrouter/bridge/http"
	"github.com/wasmrouter/wasmrouter/internal/compress"
)

// pipes is a socket in memory, so that a test's clock can pass the server's timeouts.
type pipes chan net.Conn

func (p pipes) Accept() (net.Conn, error) {
	if c, open := <-p; open {
		return c, nil
	}
	return nil, net.ErrClosed
}

func (p pipes) Close() error { close(p); return nil }
func (pipes) Addr() net.Addr { return &net.UnixAddr{} }

func servePipes(t *testing.T, handler http.HandlerFunc) pipes {
	backlog := make(pipes, 1)
	server := httpbridge.Serve(backlog, handler, nil, slog.New(slog.DiscardHandler))
	t.Cleanup(func() { must(t, server.Close()) })
	return backlog
}

func (p pipes) dial(t *testing.T) net.Conn {
	near, far := net.Pipe()
	t.Cleanup(func() { near.Close() })
	p <- far
	return near
}

const plainGet = "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"

// exchange returns the status of the answer, which may come before the request is all written.
func exchange(t *testing.T, c net.Conn, request string) int {
	t.Helper()
	go func() { _, _ = io.WriteString(c, request) }()
	response, err := http.ReadResponse(bufio.NewReader(c), nil)
	must(t, err)
	must(t, response.Body.Close())
	return response.StatusCode
}

func TestClientPastTheConnectionLimitWaitsForASlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		socket := servePipes(t, func(http.ResponseWriter, *http.Request) {})
		first, start := socket.dial(t), time.Now()
		for range 1022 {
			socket.dial(t)
		}
		if exchange(t, socket.dial(t), plainGet); time.Since(start) != 0 {
			t.Errorf("the last within the limit waited %v", time.Since(start))
		}
		time.AfterFunc(3*time.Second, func() { first.Close() })
		if status := exchange(t, socket.dial(t), plainGet); status != 200 || time.Since(start) != 3*time.Second {
			t.Errorf("the next got %d after %v", status, time.Since(start))
		}
	})
}

func TestSlowClientIsCutOff(t *testing.T) {
	for name, c := range map[string]struct {
		// After the opening it sends a drip each second. It never reads.
		opening, drip string
		lasts         time.Duration
	}{
		"silent":          {"", "", 10 * time.Second},
		"slow head":       {"POST / HTTP/1.1\r\n", "a: b\r\n", 10 * time.Second},
		"slow body":       {"POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 999\r\n\r\n", "x", time.Minute},
		"reads no answer": {plainGet, "", time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				client := servePipes(t, func(_ http.ResponseWriter, r *http.Request) {
					if _, err := io.Copy(io.Discard, r.Body); err != nil {
						panic(http.ErrAbortHandler)
					}
				}).dial(t)
				start := time.Now()
				// A pipe refuses a deadline once its other end is closed.
				for next := c.opening; client.SetDeadline(time.Time{}) == nil && time.Since(start) < time.Hour; next = c.drip {
					if next != "" {
						_, _ = io.WriteString(client, next)
					}
					time.Sleep(time.Second)
				}
				if lasted := time.Since(start); lasted < c.lasts || lasted > c.lasts+2*time.Second {
					t.Errorf("it lasted %v", lasted)
				}
			})
		})
	}
}

func TestALargeBodyCrossesASlowLinkBothWays(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size, eachSecond = 2 << 20, 8 << 10
		client := servePipes(t, func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			_, _ = w.Write(body)
		}).dial(t)
		fmt.Fprintf(client, "POST / HTTP/1.0\r\nContent-Length: %d\r\n\r\n", size)
		for range size / eachSecond {
			time.Sleep(time.Second)
			_, err := client.Write(make([]byte, eachSecond))
			must(t, err)
		}
		for range size / eachSecond {
			time.Sleep(time.Second)
			_, err := io.CopyN(io.Discard, client, eachSecond)
			must(t, err)
		}
	})
}

func TestIdleConnectionIsClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, start := servePipes(t, func(http.ResponseWriter, *http.Request) {}).dial(t), time.Now()
		exchange(t, client, plainGet)
		if _, err := io.ReadAll(client); err != nil || time.Since(start) != time.Minute {
			t.Errorf("it ended with %v after %v", err, time.Since(start))
		}
	})
}

func TestHeadIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		socket := servePipes(t, func(http.ResponseWriter, *http.Request) {})
		for size, want := range map[int]int{120 << 10: 200, 140 << 10: 431} {
			request := fmt.Sprintf("GET / HTTP/1.1\r\nHost: localhost\r\na: %s\r\n\r\n", strings.Repeat("x", size))
			if got := exchange(t, socket.dial(t), request); got != want {
				t.Errorf("a head of %d bytes got %d", size, got)
			}
		}
		time.Sleep(time.Second) // for which net/http lingers after a refusal
	})
}

func TestPostsShareOneBoundOnMemory(t *testing.T) {
	l := listen(t, httpbridge.ListenOptions{})
	l.SetMemory(1 << 20)
	source, large := attach(t, l, "route", orders, 100), strings.Repeat("x", 600<<10)
	first := post(l, "/queues/orders", large)
	held := receive(t, source)

	const full = "as much in memory as it may"
	inflating, _ := compress.Zstd.Compress(bytes.Repeat([]byte(" "), len(large)))
	(<-post(l, "/queues/orders", large)).expect(t, 503, full)
	(<-post(l, "/queues/orders?batch", string(inflating), "Content-Encoding: zstd")).expect(t, 503, full)
	(<-post(l, "/queues/orders?batch", strings.Repeat("{}\n", 2000))).expect(t, 503, full)

	must(t, source.Ack([]bridge.Tag{held[0].Tag}))
	(<-first).expect(t, 204, "")
	// All of it is free again, with what the refused ones had taken.
	last := post(l, "/queues/orders", strings.Repeat("x", 1023<<10))
	accept(t, source)
	(<-last).expect(t, 204, "")
}

func TestAPostThatCouldNeverFitIsNotAskedForAgain(t *testing.T) {
	l := listen(t, httpbridge.ListenOptions{})
	l.SetMemory(1 << 20)
	attach(t, l, "route", orders, 100)
	zeros := strings.Repeat("0,", 11_000) + "0"
	for _, batch := range []string{`{"properties":{"a":[` + zeros + `]}}`, `{"annotations":{"a":[[` + zeros + `]]}}`, strings.Repeat("{}\n", 3000)} {
		(<-post(l, "/queues/orders?batch", batch)).expect(t, 413, "send it in parts")
	}
	(<-post(l, "/queues/orders", "", slices.Repeat([]string{"a: b"}, 11_000)...)).expect(t, 413, "send it in parts")
}
