package http_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
	httpbridge "github.com/wasmrouter/wasmrouter/bridge/http"
	"github.com/wasmrouter/wasmrouter/message"
)

func mock(t *testing.T, handle func(w http.ResponseWriter, r *http.Request, body string)) (*httptest.Server, bridge.Endpoint) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		handle(w, r, string(body))
	}))
	t.Cleanup(server.Close)
	return server, bridge.Endpoint{URL: parse(t, server.URL+"/hook?key=querysecret"), Username: "app", Password: "loginsecret"}
}

func TestStatusDecidesTheOutcome(t *testing.T) {
	_, endpoint := mock(t, func(w http.ResponseWriter, r *http.Request, body string) {
		status, _ := strconv.Atoi(body)
		w.Header().Set("Location", "/elsewhere")
		if status == 429 {
			w.Header().Set("Retry-After", "2")
		}
		w.WriteHeader(status)
		_, password, _ := r.BasicAuth()
		fmt.Fprint(w, r.URL.RawQuery, " ", r.Header.Get("X-Key"), " ", password, strings.Repeat(" and more", 1000))
	})
	broker := httpbridge.Webhook(endpoint, httpbridge.WebhookOptions{
		Headers: map[string]string{"X-Key": "headersecret"}, AcceptStatus: []int{409, 302}, RefuseStatus: []int{501},
	})
	for outcome, statuses := range map[bridge.Outcome][]int{
		bridge.Accepted: {200, 202, 409}, bridge.Refused: {400, 413, 415, 422, 501},
		bridge.TryLater: {302, 307, 401, 403, 404, 408, 429, 500, 502, 503, 504},
	} {
		for _, status := range statuses {
			sink, results := openSink(t, broker, message.Address{})
			send(t, sink, envelope(uint64(status), "", strconv.Itoa(status)))
			result := results.expect(t, uint64(status), outcome)
			reason := fmt.Sprint(result.Reason)
			if strings.Contains(reason, "secret") || len(reason) > 300 || result.Suspect != (status == 500) || (result.RetryAfter == 2*time.Second) != (status == 429) {
				t.Errorf("%d: got %+v", status, result)
			}
		}
	}
}

func TestRequestGoesUnderTheURLWithItsHeaders(t *testing.T) {
	requests := make(chan *http.Request, 1)
	_, endpoint := mock(t, func(_ http.ResponseWriter, r *http.Request, _ string) { requests <- r })
	broker := httpbridge.Webhook(endpoint, httpbridge.WebhookOptions{Headers: map[string]string{"X-Tenant": "ours"}})
	for address, path := range map[message.Address]string{{}: "/hook", {Name: "a/b?c"}: "/hook/a/b%3Fc", orders: "/hook/queues/orders"} {
		sink, _ := openSink(t, broker, address)
		sent := envelope(1, "", "x")
		for _, name := range []string{"x-tenant", "authorization", "Cookie", "Host", "idempotency-key", "ce-id"} {
			sent.Message.Properties.Set(name, message.UntypedValue("theirs"))
		}
		send(t, sink, sent)
		r := <-requests
		_, password, _ := r.BasicAuth()
		got := fmt.Sprintln(r.RequestURI, r.Host, password, r.Header["X-Tenant"], r.Header["Cookie"], r.Header["Idempotency-Key"], r.Header["Ce-Id"])
		if want := fmt.Sprintf("%s?key=querysecret %s loginsecret [ours] [] [%s] [theirs]\n", path, endpoint.URL.Host, sent.Key.ID()); got != want {
			t.Errorf("got %swant %s", got, want)
		}
	}
	if _, err := broker.OpenSink(t.Context(), bridge.SinkSpec{Address: message.Address{Name: "../admin"}}, nil); !errors.Is(err, bridge.ErrBadAddress) {
		t.Errorf("got %v", err)
	}
	if _, err := broker.OpenSink(t.Context(), bridge.SinkSpec{Sender: bridge.KeyOf("s")}, nil); !errors.Is(err, bridge.ErrCannotSettle) {
		t.Errorf("got %v", err)
	}
}

func TestUnitsGoInParallel(t *testing.T) {
	var together sync.WaitGroup
	together.Add(3)
	_, endpoint := mock(t, func(http.ResponseWriter, *http.Request, string) { together.Done(); together.Wait() })
	sink, results := openSink(t, httpbridge.Webhook(endpoint, httpbridge.WebhookOptions{}), orders)
	send(t, sink, envelope(1, "a", "a"), envelope(1, "b", "b"), envelope(1, "", "none"))
	for range 3 {
		results.expect(t, 1, bridge.Accepted)
	}
}

func TestNothingPassesAMessageThatIsPutOff(t *testing.T) {
	var calls atomic.Int64
	_, endpoint := mock(t, func(w http.ResponseWriter, _ *http.Request, _ string) {
		if calls.Add(1) == 1 {
			w.WriteHeader(503)
		}
	})
	sink, results := openSink(t, httpbridge.Webhook(endpoint, httpbridge.WebhookOptions{}), orders)
	send(t, sink, envelope(1, "", "a"), envelope(2, "", "b"))
	results.expect(t, 1, bridge.TryLater)
	results.expect(t, 2, bridge.Skipped)
	send(t, sink, envelope(3, "", "c"))
	results.expect(t, 3, bridge.Skipped)
	send(t, sink, envelope(4, "", "a"), envelope(5, "", "b"), envelope(6, "", "c"), envelope(7, "", "d"))
	for ref := range uint64(4) {
		results.expect(t, 4+ref, bridge.Accepted)
	}
}

func TestSilenceAndAnUnreachableHostBreakTheSink(t *testing.T) {
	server, endpoint := mock(t, func(_ http.ResponseWriter, r *http.Request, _ string) { <-r.Context().Done() })
	endpoint.Timeout = 300 * time.Millisecond
	broker := httpbridge.Webhook(endpoint, httpbridge.WebhookOptions{})
	silent, results := openSink(t, broker, orders)
	send(t, silent, envelope(1, "", "a"))
	results.expect(t, 1, bridge.Unknown)

	sink, results := openSink(t, broker, orders)
	server.Close()
	send(t, sink, envelope(2, "", "a"))
	results.expect(t, 2, bridge.TryLater)
	_, err := broker.OpenSink(t.Context(), bridge.SinkSpec{}, results)
	for _, err := range []error{err, <-results.broken} {
		if err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("got %v", err)
		}
	}
}

func TestARequestThatGotNoAnswerIsNotRepeatedUnasked(t *testing.T) {
	var arrivals atomic.Int32
	_, endpoint := mock(t, func(_ http.ResponseWriter, r *http.Request, body string) {
		if body == "second" && r.Header.Get("Idempotency-Key") != "" && arrivals.Add(1) == 1 {
			panic(http.ErrAbortHandler)
		}
	})
	sink, results := openSink(t, httpbridge.Webhook(endpoint, httpbridge.WebhookOptions{}), message.Address{})
	send(t, sink, envelope(1, "", "first"), envelope(2, "", "second"))
	results.expect(t, 1, bridge.Accepted)
	if results.expect(t, 2, bridge.Unknown); arrivals.Load() != 1 {
		t.Errorf("it arrived %d times", arrivals.Load())
	}
}

func TestASlowUploadIsNoSilence(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		for range 30 {
			_, _ = io.CopyN(io.Discard, r.Body, 1<<20)
			time.Sleep(100 * time.Millisecond)
		}
		_, _ = io.Copy(io.Discard, r.Body)
	}))
	t.Cleanup(server.Close)
	sink, results := openSink(t, httpbridge.Webhook(bridge.Endpoint{URL: parse(t, server.URL), Timeout: 2 * time.Second}, httpbridge.WebhookOptions{}), message.Address{})
	send(t, sink, bridge.Envelope{Message: &message.Message{Body: make([]byte, 64<<20)}})
	results.expect(t, 0, bridge.Accepted)
}
