package e2e

import (
	"bytes"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/wasmrouter/wasmrouter/internal/compress"
	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/message"
	"github.com/wasmrouter/wasmrouter/router"
	"github.com/wasmrouter/wasmrouter/wasm/asm"
	"github.com/wasmrouter/wasmrouter/wasm/sdk/abi"
)

func reasonOf(letter *message.Message) string {
	reason, _ := letter.Properties.Get(router.ErrorProperty)
	return reason.String()
}

func TestRunawayFiltersStopNoOtherRoute(t *testing.T) {
	t.Parallel()
	nats := testbroker.NATS.Shared(t)
	from, to, heavy, passed := nats.Queue(t), nats.Queue(t), nats.Queue(t), nats.Queue(t)
	filtered := func(name string, guest asm.Guest, timeout string, from *testbroker.Queue, more string) string {
		return fmt.Sprintf("route %q {\n from \"from\" { queue = %q }\n %s to \"to\" { queue = %q }\n %s\n}\n",
			name, from.Name, guestBlock(t, name, guest, timeout), passed.Name, more)
	}
	config := "drain_timeout = \"1s\"\n" + routeConfig(from, to) + filtered("heavy", laborious(), "1s", heavy, "")
	sources, letters := map[string]*testbroker.Queue{}, map[string]*testbroker.Queue{}
	for name, guest := range map[string]asm.Guest{"loop": {Filter: asm.Loop + asm.Again + asm.End}, "tree": asm.CallTree()} {
		sources[name], letters[name] = nats.Queue(t), nats.Queue(t)
		config += filtered(name, guest, "50ms", sources[name], deadLetterBlock(letters[name]))
		send(t, sources[name], text("runs away"))
	}
	send(t, heavy, text("takes work"))

	running := startRouter(t, config)
	expectBodies(t, passed, "takes work")
	for name, dead := range letters {
		expectText(t, reasonOf(take(t, dead, 1)[0]), fmt.Sprintf("filter %q: took more than 50ms", name))
	}
	eventually(t, "the router is idle", func() bool {
		before := running.metric("process_cpu_seconds_total")
		time.Sleep(500 * time.Millisecond) // the span that is measured
		return running.metric("process_cpu_seconds_total")-before < 0.05
	})

	// These would keep both filters busy for longer than a test waits.
	for _, source := range sources {
		traffic{count: 4000, units: 1, edit: func(_ int, m *message.Message) { m.Body = nil }}.fill(t, source)
	}
	backlog := traffic{count: 2000, units: 50}
	backlog.fill(t, from)
	backlog.watch(t, to).endOnce()
	running.stop()
	expectEmpty(t, passed)
}

func TestTrapsSpareTheNextMessageAndReloadsLeakNoInstance(t *testing.T) {
	t.Parallel()
	nats := testbroker.NATS.Shared(t)
	from, to, dead := nats.Queue(t), nats.Queue(t), nats.Queue(t)
	backlog := traffic{count: 10_000, units: 500, edit: func(n int, m *message.Message) {
		if m.Body = m.Body[:8]; n%2 == 1 {
			poison(m)
		}
	}}
	backlog.fill(t, from)
	config := func(n int) string {
		return routeConfig(from, to, "tries = 1", deadLetterBlock(dead), guestBlock(t, "squeamish", squeamish(), fmt.Sprint(60+n, "s")))
	}
	running := startRouter(t, config(0))
	for i, m := range append(take(t, to, 5000), take(t, dead, 5000)...) {
		if n, _ := m.Properties.Get("n"); (n.Int()%2 == 1) != (i >= 5000) {
			t.Fatalf("message %d went the wrong way, with the reason %q", n.Int(), reasonOf(m))
		}
	}

	// An instance reserves 2 GiB of addresses, so each one that is left behind shows there.
	leeway := map[string]float64{
		"process_virtual_memory_bytes":  float64(runtime.GOMAXPROCS(0)+4) * (2 << 30),
		"process_resident_memory_bytes": 128 << 20,
		"go_goroutines":                 50,
	}
	for name := range leeway {
		leeway[name] += running.metric(name)
	}
	for n := 1; n <= 100; n++ {
		running.reload(config(n))
	}
	send(t, from, backlog.nth(1), backlog.nth(2))
	expectText(t, reasonOf(take(t, dead, 1)[0]), "trap")
	expectBodies(t, to, string(backlog.nth(2).Body))
	for name, most := range leeway {
		if now := running.metric(name); now > most {
			t.Errorf("%s has grown to %.0f, past %.0f", name, now, most)
		}
	}
}

func TestAFiltersTextStaysText(t *testing.T) {
	t.Parallel()
	const words = "x\"} 1\nlevel=ERROR msg=forged \x1b[2J"
	reply := string(abi.AppendText(nil, abi.Fail, words))
	const replyAt = 9000
	say := asm.Const32(replyAt+abi.HeadSize) + asm.Const32(int32(len(words)))
	nats := testbroker.NATS.Shared(t)
	from, to := nats.Queue(t), nats.Queue(t)
	send(t, from, text("any"))
	running := startRouter(t, routeConfig(from, to, guestBlock(t, "forger", asm.Guest{
		Imports:  []string{asm.Importing("router_v1", "log", asm.TypeThreeToNone), asm.Importing("router_v1", "count", asm.TypeThreeToNone)},
		Filter:   asm.Const32(2) + say + asm.Call(0) + say + asm.Const32(1) + asm.Call(1) + asm.Const64(replyAt<<32|int64(len(reply))),
		Sections: map[byte]string{11: asm.Vector("\x00" + asm.Const32(replyAt) + asm.End + asm.Sized(reply))},
	}, "60s")))
	running.awaitHeld(1)
	running.awaitLog("counter ignored")
	for _, shown := range []string{running.log.String(), running.operate("held", "list")} {
		if expectText(t, shown, "forged"); strings.Contains(shown, "\nlevel=") || strings.Contains(shown, "\x1b") {
			t.Errorf("the filter's text has got out:\n%q", shown)
		}
	}
	if strings.Contains(running.scrape(), "forged") {
		t.Error("the filter's text is in the metrics")
	}
}

func TestBodiesThatInflatePastTheLimitFailAlone(t *testing.T) {
	t.Parallel()
	const limit, bombFrames = 1 << 20, 64
	encoded := func(algorithm compress.Algorithm, frames []byte) *message.Message {
		return &message.Message{Kind: message.Bytes, ContentEncoding: string(algorithm), Body: frames}
	}
	zeros := make([]byte, 8*limit)
	var undeclared bytes.Buffer
	stream, err := zstd.NewWriter(&undeclared)
	must(t, err)
	_, err = stream.Write(zeros)
	must(t, err)
	must(t, stream.Close())
	bombs := []*message.Message{encoded(compress.Zstd, undeclared.Bytes())}
	for _, algorithm := range []compress.Algorithm{compress.Zstd, compress.Gzip, compress.S2} {
		frame, _ := algorithm.Compress(zeros)
		bombs = append(bombs, encoded(algorithm, frame), encoded(algorithm, bytes.Repeat(frame, bombFrames)))
	}
	fits, _ := compress.Zstd.Compress(zeros[:limit-1])

	nats := testbroker.NATS.Shared(t)
	from, to, dead := nats.Queue(t), nats.Queue(t), nats.Queue(t)
	send(t, from, append(bombs, encoded(compress.Zstd, fits))...)
	running := startRouter(t, routeConfig(from, to, `max_message_size = "1MiB"`, `order = "total"`, "tries = 1",
		deadLetterBlock(dead), guestBlock(t, "keep", asm.Guest{}, "60s")))
	for i, letter := range take(t, dead, len(bombs)) {
		if expectText(t, reasonOf(letter), "size limit"); !bytes.Equal(letter.Body, bombs[i].Body) {
			t.Errorf("dead letter %d is not the message that was sent", i)
		}
	}
	expectBodies(t, to, string(fits))
	if allocated := running.metric("go_memstats_alloc_bytes_total"); allocated > float64(bombFrames*len(zeros)) {
		t.Errorf("it has allocated %.0f bytes, which is enough to have inflated one whole", allocated)
	}
}
