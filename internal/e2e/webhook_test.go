package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/wasmrouter/wasmrouter/router"
)

// webhookMock notes the bodies that it accepts.
type webhookMock struct {
	*httptest.Server
	mu       sync.Mutex
	accepted []string
}

// newWebhookMock is not yet started. It calls answer for one request at a time.
func newWebhookMock(t *testing.T, answer func(header http.Header, body string) int) *webhookMock {
	hook := &webhookMock{}
	hook.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		hook.mu.Lock()
		defer hook.mu.Unlock()
		if r.URL.Path != "/hook" {
			t.Errorf("a request went to %s", r.URL)
		}
		status := answer(w.Header(), string(body))
		if w.WriteHeader(status); status == http.StatusOK {
			hook.accepted = append(hook.accepted, string(body))
		}
	}))
	t.Cleanup(hook.Close)
	return hook
}

func (hook *webhookMock) config() string {
	return listenerBlock + withStore + fmt.Sprintf(`
broker "hook" { url = "http://%s/hook" }
route "test" {
  from "local" { queue = "in" }
  to "hook" {}
  dead_letter "local" { queue = "dead" }
}`, hook.Listener.Addr())
}

func (hook *webhookMock) await(t *testing.T, count int) (accepted []string) {
	t.Helper()
	eventually(t, fmt.Sprintf("the webhook has accepted %d", count), func() bool {
		hook.mu.Lock()
		defer hook.mu.Unlock()
		accepted = slices.Clone(hook.accepted)
		return len(accepted) >= count
	})
	return accepted
}

func TestWebhookIsWaitedForUnlessItRefuses(t *testing.T) {
	t.Parallel()
	script := []int{503, 429, 401, 302}
	var quietUntil time.Time
	hook := newWebhookMock(t, func(header http.Header, body string) (status int) {
		if time.Now().Before(quietUntil) {
			t.Error("a request came before Retry-After had passed")
		}
		switch {
		case len(script) > 0:
			if status, script = script[0], script[1:]; status == 429 {
				header.Set("Retry-After", "2")
				quietUntil = time.Now().Add(2 * time.Second)
			}
			header.Set("Location", "/elsewhere")
			return status
		case body == "bad":
			return 400
		}
		return 200
	})
	must(t, hook.Listener.Close())
	running := startRouter(t, hook.config())
	address := running.listenerURL()
	curl(t, `{"body":"a"}`+"\n"+`{"body":"b"}`+"\n"+`{"body":"bad"}`+"\n"+`{"body":"c"}`, address+"/queues/in?batch", "--data-binary", "@-")
	eventually(t, "status says why it waits", func() bool { return strings.Contains(running.operate("status"), "refused") })

	var err error
	hook.Listener, err = net.Listen("tcp", hook.Listener.Addr().String())
	must(t, err)
	hook.Start()
	if got := hook.await(t, 3); !slices.Equal(got, []string{"a", "b", "c"}) {
		t.Errorf("the webhook accepted %q", got)
	}
	expectText(t, curl(t, "", address+"/queues/dead?wait=1m"), "router_error", "400 Bad Request", "\r\n\r\nbad")
}

func TestAMessageThatAlwaysGetsA500BlocksNoOther(t *testing.T) {
	t.Parallel()
	for name, units := range map[string][]string{"with units": {"a", "b"}, "without": {""}} {
		t.Run(name, func(t *testing.T) {
			hook := newWebhookMock(t, func(_ http.Header, body string) int {
				if body == "0" {
					return 500
				}
				return 200
			})
			hook.Start()
			running := startRouter(t, hook.config())
			address := running.listenerURL()
			const total = 200
			var batch strings.Builder
			for n := range total {
				if unit := units[n%len(units)]; unit == "" {
					fmt.Fprintf(&batch, `{"body":"%d"}`+"\n", n)
				} else {
					fmt.Fprintf(&batch, `{"unit":%q,"body":"%d"}`+"\n", unit, n)
				}
			}
			first, rest, _ := strings.Cut(batch.String(), "\n")
			curl(t, first, address+"/queues/in?batch", "--data-binary", "@-")
			running.awaitLog("cannot take messages now")
			curl(t, rest, address+"/queues/in?batch", "--data-binary", "@-")
			dead := curl(t, "", address+"/queues/dead?wait=1m")
			expectText(t, dead, "500 Internal Server Error", "\r\n\r\n0")
			curl(t, "", "-XPOST", receiptURL(address, dead)+"/ack")
			last := make([]int, len(units))
			for _, body := range hook.await(t, total-1) {
				n, _ := strconv.Atoi(body)
				if n <= last[n%len(units)] {
					t.Fatalf("%d came after %d", n, last[n%len(units)])
				}
				last[n%len(units)] = n
			}
		})
	}
}

func TestAnUnsteadyWebhookGetsEverythingInOrder(t *testing.T) {
	t.Parallel()
	calls := 0
	hook := newWebhookMock(t, func(http.Header, string) int {
		if calls++; calls%400 == 0 {
			return 503
		}
		return 200
	})
	hook.Start()
	running := startRouter(t, hook.config())
	want := postNumbers(t, running, 2000, noUnit)
	if got := hook.await(t, len(want)); !slices.Equal(got, want) {
		t.Errorf("the webhook accepted %v", got)
	}
}

func postNumbers(t *testing.T, running *routerProcess, count int, unitOf func(int) string) (bodies []string) {
	var batch strings.Builder
	for n := range count {
		fmt.Fprintf(&batch, `{"unit":%s,"body":"%d"}`+"\n", unitOf(n), n)
		bodies = append(bodies, strconv.Itoa(n))
	}
	curl(t, batch.String(), running.listenerURL()+"/queues/in?batch", "--data-binary", "@-")
	return bodies
}

func noUnit(int) string { return "null" }

func TestOutageThatAnswers500FailsNoMessage(t *testing.T) {
	t.Parallel()
	for name, unitOf := range map[string]func(int) string{"with units": func(n int) string { return fmt.Sprintf(`"u%d"`, n) }, "without": noUnit} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const count = 6
			failures := map[string]int{}
			down := true
			hook := newWebhookMock(t, func(_ http.Header, body string) int {
				if body == "0" || !down { // the outage begins with one request under way
					return 200
				}
				failures[body]++
				down = failures["1"] < 7
				return 500
			})
			hook.Start()
			running := startRouter(t, hook.config())
			postNumbers(t, running, count, unitOf)
			got := hook.await(t, count)
			running.awaitStatus("all are sent, and none is dead", func(route router.RouteStatus) bool { return route.Destinations[0].Sent == count })
			// Only the one that stepped aside may have been passed.
			if others := slices.DeleteFunc(got, func(body string) bool { return body == "1" }); name == "without" && !slices.IsSorted(others) {
				t.Errorf("they came as %q", others)
			}
		})
	}
}

func TestReloadDoesNotCutOffAWebhookWithABacklog(t *testing.T) {
	t.Parallel()
	hook := newWebhookMock(t, func(http.Header, string) int {
		time.Sleep(20 * time.Millisecond) // a slow application
		return 200
	})
	hook.Start()
	running := startRouter(t, hook.config())
	postNumbers(t, running, 2000, noUnit)
	hook.await(t, 3)
	running.reload(strings.Replace(hook.config(), `to "hook" {}`, `to "hook" { tries = 4 }`, 1))
	for n, body := range hook.await(t, len(hook.await(t, 0))+5) {
		if body != strconv.Itoa(n) {
			t.Fatalf("%s came in place of %d", body, n)
		}
	}
	if strings.Contains(running.log.String(), "unconfirmed") {
		t.Error("the drain ran into its timeout")
	}
}
