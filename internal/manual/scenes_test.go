//go:build unix

package manual_test

import (
	"encoding/hex"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/wasm/asm"
	"github.com/wasmrouter/wasmrouter/wasm/rusttest"
)

// scenes give a page what it takes for granted, such as a broker or a file, and check what it says will happen.
// The steps that a scene leaves are done after it.
var scenes = map[string]func(*testing.T, *session){
	"README.md":            readme,
	"docs/filter-abi.md":   filterReply,
	"docs/go.md":           goLibrary,
	"docs/http.md":         postAndPull,
	"docs/jobs.md":         func(t *testing.T, s *session) { migrate(t, s); forward(t, s) },
	"docs/monitoring.md":   func(t *testing.T, s *session) { s.startStoring() },
	"docs/rust-filters.md": func(t *testing.T, _ *session) { rusttest.Require(t) },
	"docs/selectors.md":    selectLines,
	"docs/send-receive.md": sendAndReceive,
	"docs/store.md":        damagedStore,
	"docs/wire.md":         metaHeader,
}

// shortDrain spares the wait for a pull that a scene leaves unacknowledged.
const shortDrain = "drain_timeout = \"1s\"\n"

func readme(t *testing.T, s *session) {
	s.replace("127.0.0.1:4222", freeAddress(t))
}

func migrate(t *testing.T, s *session) {
	s.replace("activemq.example:61613", testbroker.ActiveMQ.Shared(t).URL().Host)
	s.replace("rabbitmq.example:5672", testbroker.RabbitAMQP.Shared(t).URL().Host)
	// Only the test's own commands have this login, so that a page which forgets to give one fails.
	const login = "ROUTER_USERNAME=" + testbroker.Username + " ROUTER_PASSWORD=" + testbroker.Password
	backlogs := map[string]int{"invoices": 250, "shipments": 120, "emails": 30}
	for queue, count := range backlogs {
		s.run(fmt.Sprintf(`seq -f '{"body":"%%g"}' %d | %s router send stomp://activemq.example:61613 --queue %s`, count, login, queue))
	}
	s.followUntil("router run migrate.hcl")
	s.next()
	for queue, count := range backlogs {
		var bodies []string
		for n := range count {
			bodies = append(bodies, fmt.Sprintf(`{...,"body":"%d"}`, n+1))
		}
		s.run(fmt.Sprintf("%s router receive amqp://rabbitmq.example:5672 --queue %s --count %d", login, queue, count), bodies...)
	}
}

func forward(t *testing.T, s *session) {
	headquarters, link := testbroker.NATS.Private(t).Queue(t).Proxied(t)
	s.replace("hq.example:4222", headquarters.URL.Host)
	s.replace("127.0.0.1:8484", freeAddress(t))
	link.Down()
	link.SetLatency(25 * time.Millisecond)
	s.followUntil("router status")
	s.next()
	check(t, link.Up())
}

// startStoring runs a route "orders", whose messages stay in the store "data".
func (s *session) startStoring() {
	s.replace("localhost:8484", freeAddress(s.t))
	s.save("router.hcl", shortDrain+`
		store { dir = "data" }
		broker "local" { listen = "http://localhost:8484" }
		route "orders" {
		  from "local" { queue = "orders" }
		  to "local" { queue = "kept" }
		}
	`)
	s.start("router run router.hcl")
}

func damagedStore(t *testing.T, s *session) {
	s.startStoring()
	s.run("curl localhost:8484/queues/orders -d tea")
	s.stop()
	s.run("rm -r data/data/MANIFEST-*")
	s.followUntil("mv ")
	s.run("cat orders.jsonl", `{..."body":"tea"}`)
}

func metaHeader(t *testing.T, s *session) {
	s.startStoring()
	header := strings.TrimSpace(s.take("router_meta: ").text)
	s.run("curl localhost:8484/queues/orders -H 'qty: 3' -H 'note: two lines' -H '" + header + "' -d hello")
	got := s.run("curl 'localhost:8484/queues/kept?batch=1'")
	for _, restored := range []string{`"qty":{"int":3}`, `"note":"two\nlines"`, `"a:b":true`, `},"body":"hello"}`} {
		if !strings.Contains(got, restored) {
			t.Errorf("%s lacks %s", got, restored)
		}
	}
}

func postAndPull(t *testing.T, s *session) {
	posted := make(chan struct{}, 2)
	billing := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		select {
		case posted <- struct{}{}:
		default:
		}
	}))
	t.Cleanup(billing.Close)
	listener := freeAddress(t)
	s.replace("https://billing.example", billing.URL)
	s.replace("127.0.0.1:8484", listener)
	s.replace("localhost:8484", listener)
	s.save("router.hcl", shortDrain+s.take(`route "orders"`).text)
	s.save("orders.jsonl", `{"body":"tea"}`+"\n")
	s.start("router run router.hcl")

	s.followUntil("curl -i")
	pulled := s.next()
	receipt := regexp.MustCompile(`(?s)Router-Receipt: (\S+).*(an order|tea)$`).FindStringSubmatch(pulled)
	if receipt == nil {
		t.Fatalf("pulled %q", pulled)
	}
	s.replace("RECEIPT", receipt[1])
	for range cap(posted) {
		select {
		case <-posted:
		case <-time.After(patience):
			t.Fatal("the webhook did not get both orders")
		}
	}
}

func selectLines(t *testing.T, s *session) {
	const large = `{"properties":{"region":"EU","qty":3,"price":50}}` + "\n"
	s.save("orders.jsonl", `{"properties":{"region":"EU","qty":1,"price":50}}`+"\n"+large)
	s.followUntil("router select")
	if got := s.next(); got != large {
		t.Errorf("selected %q", got)
	}
}

func sendAndReceive(t *testing.T, s *session) {
	s.logIn()
	s.replace("nats://localhost", testbroker.NATS.Private(t).URL().String())
	s.replace("amqp://localhost", testbroker.RabbitAMQP.Shared(t).URL().String())
	s.save("orders.jsonl", s.take(`{"id":`).text)
	s.run("router send amqp://localhost --queue orders --create first")
	s.followUntil("router receive")
	if got := s.next(); !strings.Contains(got, "two teas") {
		t.Errorf("received %q", got)
	}
	s.run("router receive amqp://localhost --queue orders --count 2", `{"id":"m1","unit":"c42",..."small":{"int":7}...}`)
}

// filterReply has a module return the page's bytes.
func filterReply(t *testing.T, s *session) {
	digits := regexp.MustCompile(`(?m)^ *(?:[0-9a-f]{2} )+`).FindAllString(s.take("  emit").text, -1)
	reply, err := hex.DecodeString(strings.ReplaceAll(strings.Join(digits, ""), " ", ""))
	check(t, err)
	const address, dataSection = 4096, 11
	guest := asm.Guest{
		Filter:   asm.Const64(address<<32 | int64(len(reply))),
		Sections: map[byte]string{dataSection: asm.Vector("\x00" + asm.Const32(address) + asm.End + asm.Sized(string(reply)))},
	}
	s.save("reply.wasm", string(guest.Assemble()))
	s.run("echo {} | router filter run reply.wasm", `{"id":"a1"...}`)
}

// goLibrary builds the page's fragments into testdata/fragments.go, and runs each.
func goLibrary(t *testing.T, s *session) {
	s.logIn()
	s.replace("app:secret@localhost:4222", testbroker.Username+":"+testbroker.Password+"@"+testbroker.NATS.Private(t).URL().Host)
	s.replace("app:secret@localhost:61613", testbroker.Username+":"+testbroker.Password+"@"+testbroker.ActiveMQ.Shared(t).URL().Host)
	const nats, activeMQ = " nats://app:secret@localhost:4222 ", " stomp://app:secret@localhost:61613 "

	program, err := os.ReadFile("testdata/fragments.go")
	check(t, err)
	// Each statement that sets err is followed by its check, which the page leaves out.
	setsError := regexp.MustCompile(`(?m)^(?:\w+, )?err :?= (?:.*\{\n(?s:.*?)\n\})?.*`)
	for name, text := range map[string]string{"produce": "SendAsync", "transact": "Begin", "route": "NewPipeline"} {
		fragment := setsError.ReplaceAllString(s.localize(s.take(text).text), "$0\ncheck(err)")
		program = fmt.Appendf(program, "\nfunc %s(ctx context.Context) {\n%s}\n", name, fragment)
	}
	s.save("fragments.go", string(program))
	module, err := filepath.Abs(root)
	check(t, err)
	s.run(fmt.Sprintf(`go build -C '%s' -o "$PWD/fragments" "$PWD/fragments.go"`, module))

	s.run("router send" + nats + "--create --queue orders </dev/null")
	s.run("router send" + nats + "--create --queue archive </dev/null")
	s.run("./fragments produce")
	s.run("router receive"+nats+"--queue orders --peek --count 2", `{..."priority":9,..."body":"coffee"}`, `{..."body":"tea"}`)

	s.run("router send" + activeMQ + "--queue requests tea")
	s.run("./fragments transact")
	s.run("router receive"+activeMQ+"--queue accepted --count 1", `{..."body":"tea"}`)

	s.run("./fragments route & router receive"+nats+"--queue archive --count 2 && kill $! && wait $!",
		`{..."priority":1,..."body":"coffee"}`, `{..."priority":1,..."body":"tea"}`)
}
