package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/router"
)

const listenerBlock = "broker \"local\" { listen = \"http://127.0.0.1:0\" }\n"

var listenerLine = regexp.MustCompile(`serving HTTP".* url=(\S+)`)

// listenerURL waits until the first route takes posts.
func (r *routerProcess) listenerURL() string {
	r.t.Helper()
	r.awaitStatus("the route is attached", func(route router.RouteStatus) bool { return route.Source.Connected })
	return listenerLine.FindStringSubmatch(r.log.String()[r.logStart:])[1]
}

// curl expects success, and returns the answer's headers and body.
func curl(t *testing.T, input string, args ...string) string {
	t.Helper()
	command := exec.CommandContext(patient(t), "curl", append([]string{"-q", "-sSi", "--noproxy", "*", "--fail-with-body"}, args...)...)
	command.Stdin = strings.NewReader(input)
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("curl %q: %v\n%s", args, err, output)
	}
	return string(output)
}

func TestCurlSendsThroughAnOutageAndACrash(t *testing.T) {
	queue := testbroker.NATS.Shared(t).Queue(t)
	to, proxy := unreachable(t, queue)
	running := startRouter(t, listenerBlock+brokerBlock("to", to)+withStore+fmt.Sprintf(`
route "test" {
  from "local" { queue = "orders" }
  drop_unless = "region = 'EU' AND orderId >= 0"
  order_by    = "customer"
  to "to" { queue = %q }
}`, to.Name))
	const singles, customers, total = 12, 3, 500
	address := running.listenerURL() + "/queues/orders"
	curl(t, "", address, "-d", "dropped", "-H", "region: US", "-H", "orderId: 0")
	var batch strings.Builder
	for n := range total {
		if n < singles {
			curl(t, "", address, "-d", strconv.Itoa(n), "-H", "region: EU", "-H", fmt.Sprint("orderId: ", n), "-H", fmt.Sprint("customer: c", n%customers))
		} else {
			fmt.Fprintf(&batch, `{"properties":{"region":"EU","orderId":%d,"customer":"c%d"},"body":"%[1]d"}`+"\n", n, n%customers)
		}
	}
	curl(t, batch.String(), address+"?batch", "--data-binary", "@-")
	running.kill()

	running.start()
	must(t, proxy.Up())
	var seen [customers]int
	for _, m := range take(t, queue, total) {
		n, err := strconv.Atoi(string(m.Body))
		must(t, err)
		if want := seen[n%customers]*customers + n%customers; n != want || len(m.Properties) != 3 || m.ContentType != "" {
			t.Fatalf("got %+v, want number %d with three properties and no content type", m, want)
		}
		seen[n%customers]++
	}
	running.stop()
	expectEmpty(t, queue)
}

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
			curl(t, batch.String(), address+"/queues/in?batch", "--data-binary", "@-")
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
	calls := 0
	hook := newWebhookMock(t, func(http.Header, string) int {
		if calls++; calls%400 == 0 {
			return 503
		}
		return 200
	})
	hook.Start()
	running := startRouter(t, hook.config())
	var batch strings.Builder
	var want []string
	for n := range 2000 {
		fmt.Fprintf(&batch, `{"body":"%d"}`+"\n", n)
		want = append(want, strconv.Itoa(n))
	}
	curl(t, batch.String(), running.listenerURL()+"/queues/in?batch", "--data-binary", "@-")
	if got := hook.await(t, len(want)); !slices.Equal(got, want) {
		t.Errorf("the webhook accepted %v", got)
	}
}

func receiptURL(listener, answer string) string {
	_, rest, _ := strings.Cut(answer, "Router-Receipt: ")
	receipt, _, _ := strings.Cut(rest, "\r")
	return listener + "/receipts/" + receipt
}

func TestAnApplicationPullsAndAcknowledges(t *testing.T) {
	running := startRouter(t, listenerBlock+withStore+`
route "test" {
  from "local" { queue = "in" }
  to "local" { queue = "out" }
  dead_letter "local" { queue = "dead" }
}`)
	address := running.listenerURL()
	for _, body := range []string{"first", "second"} {
		if output, err := runCommand(t, "send", address, "--queue", "in", body); err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
	}
	expectText(t, curl(t, "", address+"/queues/out?ack_within=10ms"), "\r\n\r\nfirst")
	first := curl(t, "", address+"/queues/out")
	expectText(t, first, "\r\n\r\nfirst")
	curl(t, "", "-XPOST", receiptURL(address, first)+"/ack")
	expectText(t, curl(t, "", address+"/queues/out"), "\r\n\r\nsecond")
	running.stop()

	running.start()
	address = running.listenerURL()
	second := curl(t, "", address+"/queues/out")
	expectText(t, second, "\r\n\r\nsecond")
	curl(t, "", "-XPOST", receiptURL(address, second)+"/ack")
	running.awaitTaken(0)

	curl(t, "", address+"/queues/in", "-d", "late", "-H", fmt.Sprint("JMSExpiration: ", time.Now().UnixMilli()+500))
	expectText(t, curl(t, "", address+"/queues/dead"), "expired", "\r\n\r\nlate")
}
