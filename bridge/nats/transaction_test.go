package nats_test

import (
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/message"
)

func TestATransactionIsStoredWholeOrNotAtAll(t *testing.T) {
	f := withoutStream(t)
	root := f.subject
	for name, atomic := range map[string]bool{root: true, root + "-other": true, root + "-plain": false} {
		must(f.js.CreateStream(f.ctx, jetstream.StreamConfig{Name: name, Subjects: []string{name + ".*"}, AllowAtomicPublish: atomic, MaxMsgSize: 1024}))
	}
	broker := f.reach().(bridge.Transactional)
	_, err := broker.OpenTransactor(f.ctx, &bridge.SourceSpec{})
	f.wantIs(err, bridge.ErrNoTransactions)
	transactor := must(broker.OpenTransactor(f.ctx, nil))
	defer transactor.Close()
	commit := func(sends []bridge.Envelope, want bridge.Outcome, suffixes ...string) error {
		t.Helper()
		for i, suffix := range suffixes {
			sends[i].Address = message.Address{Kind: message.Queue, Name: root + suffix}
		}
		outcome, err := transactor.Commit(f.ctx, sends, nil)
		if outcome != want {
			t.Fatalf("a commit to %q is %q: %v", suffixes, outcome, err)
		}
		return err
	}

	f.check(commit(numbers(1, 3), bridge.Accepted, ".a", ".b", ".a"))
	f.wantIs(commit(numbers(10, 11), bridge.Refused, ".a", "-other.a"), bridge.ErrNoTransactions)
	f.wantIs(commit(numbers(10, 10), bridge.Refused, "-plain.a"), bridge.ErrNoTransactions)
	f.wantIs(commit(numbers(10, 11), bridge.TryLater, ".a", "-missing"), bridge.ErrMissing)
	for _, size := range []int{2048, 2 << 20} { // too large for the stream, and for the server
		sends := numbers(10, 12)
		sends[1].Message.Body = make([]byte, size)
		_ = commit(sends, bridge.Refused, ".a", ".a", ".a")
	}
	f.check(commit(numbers(4, 4), bridge.Accepted, ".b"))
	f.subject = root + ".*"
	f.read().expect(1, 4)
}
