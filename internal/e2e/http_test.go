package e2e

import (
	"fmt"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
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
	t.Parallel()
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

func receiptURL(listener, answer string) string {
	_, rest, _ := strings.Cut(answer, "Router-Receipt: ")
	receipt, _, _ := strings.Cut(rest, "\r")
	return listener + "/receipts/" + receipt
}

func TestAnApplicationPullsAndAcknowledges(t *testing.T) {
	t.Parallel()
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

func TestReloadWaitsForWhatHasBeenPulled(t *testing.T) {
	t.Parallel()
	config := func(tries int) string {
		return listenerBlock + withStore + fmt.Sprintf("drain_timeout = \"2m\"\nroute \"test\" {\n tries = %d\n from \"local\" { queue = \"in\" }\n to \"local\" { queue = \"out\" }\n}", tries)
	}
	running := startRouter(t, config(1))
	address := running.listenerURL()
	curl(t, `{"body":"first"}`+"\n"+`{"body":"second"}`, address+"/queues/in?batch", "--data-binary", "@-")
	first := curl(t, "", address+"/queues/out?wait=1m&ack_within=2m")
	running.configure(config(2))
	running.awaitStatus("the route has begun to drain", func(route router.RouteStatus) bool { return route.Draining })
	curl(t, "", "-XPOST", receiptURL(address, first)+"/ack")
	running.awaitLog("msg=reloaded")
	running.listenerURL()
	expectText(t, curl(t, "", address+"/queues/out?wait=1m"), "\r\n\r\nsecond")
}
