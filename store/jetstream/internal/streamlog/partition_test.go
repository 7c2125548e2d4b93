package streamlog

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/router"
	"github.com/wasmrouter/wasmrouter/store/storetest"
)

func partitioned(count int, destinations ...string) router.LogSpec {
	spec := storetest.Spec(destinations...)
	spec.Partitions = count
	return spec
}

// inPartition gives the entry a unit that goes to that one of count partitions.
func inPartition(partition, count int, entry *router.Entry) *router.Entry {
	for i := 0; entry.Unit == "" || partitionOf(entry, count, false) != partition; i++ {
		entry.Unit = fmt.Sprint("unit", i)
	}
	return entry
}

// receive waits for news of as many entries, and reads them.
func receive(t testing.TB, queue router.Queue, ids ...string) []*router.Entry {
	t.Helper()
	storetest.Eventually(t, "the entries arrive", func() bool { depth := queue.Depth(); return depth.Entries-depth.Parked >= len(ids) })
	return storetest.Expect(t, queue, ids...)
}

func finish(t testing.TB, queue router.Queue, entries ...*router.Entry) {
	t.Helper()
	must(t, queue.Apply(&router.Change{Finished: entries, Sync: true}))
}

func appendErr(ctx context.Context, l router.Log, entries ...*router.Entry) error {
	done := make(chan error, 1)
	if err := l.Append(ctx, entries, func(err error) { done <- err }); err != nil {
		return err
	}
	return <-done
}

func wantErr(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
}

func wantText(t testing.TB, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got %v, want an error with %q", err, text)
	}
}

func wantWait(t testing.TB, l router.Log, entry *router.Entry) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Millisecond)
	defer cancel()
	wantErr(t, appendErr(ctx, l, entry), context.DeadlineExceeded)
}

func TestHashIsPartOfTheFormat(t *testing.T) {
	var got []int
	for _, unit := range []string{"", "a", "c42", "customer-1", "customer-2", "grüße"} {
		got = append(got, partitionOf(&router.Entry{Unit: unit, Key: bridge.Key{7}}, 251, false))
	}
	got = append(got, partitionOf(&router.Entry{Key: bridge.Key{7}}, 251, true))
	if want := []int{0, 165, 206, 213, 220, 116, 106}; !slices.Equal(got, want) {
		t.Errorf("the partitions are %v, want %v", got, want)
	}
}

func TestRacingDeclarationsAgree(t *testing.T) {
	s, layouts := newSite(t), make([]Layout, 6)
	var all sync.WaitGroup
	for i := range layouts {
		o := s.options(partitioned(i + 1))
		all.Go(func() {
			var err error
			if layouts[i], err = Declare(t.Context(), o); err != nil {
				t.Error(err)
			}
		})
	}
	if all.Wait(); len(slices.Compact(slices.Clone(layouts))) != 1 || layouts[0].ID.IsZero() {
		t.Errorf("the layouts are %v", layouts)
	}
}

func TestEarlierHoldersAreFencedOut(t *testing.T) {
	s, spec := newSite(t), partitioned(2, "a")
	oldAppender, oldSender := s.open(spec, Hold{}), s.open(spec, Hold{Partition: 1})
	storetest.Append(t, oldAppender, inPartition(1, 2, storetest.Entry("1", "a")))
	entries := receive(t, oldSender.Queue("a"), "1")
	appender, sender := s.open(spec, Hold{}), s.open(spec, Hold{Partition: 1})

	wantErr(t, appendErr(t.Context(), oldAppender, inPartition(1, 2, storetest.Entry("zombie", "a"))), ErrFenced)
	wantErr(t, oldSender.Queue("a").Apply(&router.Change{Finished: entries, Sync: true}), ErrFenced)
	_, err := oldSender.Queue("a").Read(make([]*router.Entry, 0, 1), 1)
	wantErr(t, err, ErrFenced)
	wantErr(t, oldSender.Close(), ErrFenced)

	storetest.Append(t, appender, inPartition(1, 2, storetest.Entry("2", "a")))
	receive(t, sender.Queue("a"), "1", "2")
}

func TestQuotaCountsEveryPartition(t *testing.T) {
	s, spec := newSite(t), partitioned(2, "a")
	spec.MaxSize = 10_000
	appender := s.open(spec, Hold{})
	storetest.Append(t, appender, inPartition(1, 2, storetest.Bulky("1", 12_000, router.Assured, "a")))
	must(t, appender.Close())

	appender = s.open(spec, Hold{})
	wantWait(t, appender, storetest.Entry("refused", "a"))
	queue := s.open(spec, Hold{Partition: 1}).Queue("a")
	finish(t, queue, receive(t, queue, "1")...)
	storetest.Append(t, appender, storetest.Entry("2", "a"))
}

func TestIdentitiesHaveAQuotaOfTheirOwn(t *testing.T) {
	spec := storetest.Spec("a")
	spec.MaxSize, spec.DedupeWindow = 10*identityCost, time.Second
	var logged strings.Builder
	o := newSite(t).options(spec)
	o.Logger = slog.New(slog.NewTextHandler(&logged, nil))
	l := openWith(t, o, Hold{})
	storetest.Append(t, l, append(manyIdentified(0, 10), storetest.Entry("held", "a"))...)
	if usage := l.Usage(); !strings.Contains(usage.Full, "dedupe_window") || !strings.Contains(logged.String(), "three quarters") {
		t.Fatalf("usage is %+v, and the log %q", usage, logged.String())
	}
	storetest.Append(t, l, storetest.Entry("room", "a")) // with nobody to call Age
	storetest.Eventually(t, "the identities are deleted", func() bool { return l.count(t, l.stream.identities()) == 0 })
}

func identified(id string, to ...string) *router.Entry {
	entry := storetest.Entry(id, to...)
	entry.Identity = bridge.KeyOf("identity", id)
	return entry
}

func TestClaimFromAnotherPartitionWaitsForTheAppender(t *testing.T) {
	s, spec := newSite(t), partitioned(2, "a")
	sender, first := s.open(spec, Hold{Partition: 1}), s.open(spec, Hold{})
	taken := identified("taken", "a")
	storetest.Append(t, first, taken)
	first.abandon()
	stopping, stop := context.WithTimeout(t.Context(), 30*time.Millisecond)
	defer stop()
	_, err := sender.Claim(stopping, taken.Identity, 77)
	wantErr(t, err, context.DeadlineExceeded)

	var claims sync.WaitGroup
	claims.Go(func() {
		for identity, want := range map[bridge.Key]uint64{taken.Identity: taken.Position.Seq, identified("claimed").Identity: 77} {
			if owner, err := sender.Claim(t.Context(), identity, 77); owner != want || err != nil {
				t.Errorf("the owner is %d, %v, want %d", owner, err, want)
			}
		}
	})
	second := s.open(spec, Hold{})
	claims.Wait()
	second.abandon()
	third := s.open(spec, Hold{})
	storetest.Append(t, third, identified("claimed", "a"))
	storetest.Expect(t, third.Queue("a"), "taken")
}

func TestAnotherPartitionHandsOnWhatItAppends(t *testing.T) {
	s, spec := newSite(t), partitioned(2, "a", "b")
	sender := s.open(spec, Hold{Partition: 1})
	large := inPartition(1, 2, identified("large", "b"))
	large.Message.Body = make([]byte, 3<<20)
	_, _ = rand.Read(large.Message.Body) // never fails
	wantWait(t, sender, large)

	s.open(spec, Hold{})
	storetest.Append(t, sender, large)
	storetest.Append(t, sender, large, inPartition(1, 2, identified("small", "b")))
	if got := receive(t, sender.Queue("b"), "large", "small"); !bytes.Equal(got[0].Message.Body, large.Message.Body) {
		t.Error("the body has changed")
	}
}

func TestReplicasWithDifferentDestinations(t *testing.T) {
	s := newSite(t)
	appender, sender := s.open(partitioned(2, "a", "b"), Hold{}), s.open(partitioned(2, "a", "new"), Hold{Partition: 1})
	storetest.Append(t, appender, inPartition(1, 2, storetest.Entry("both", "a", "b")))
	storetest.Append(t, appender, inPartition(1, 2, storetest.Entry("only", "a")))
	finish(t, sender.Queue("a"), receive(t, sender.Queue("a"), "both", "only")...)
	storetest.Expect(t, sender.Queue("new"))
	if stranded := sender.Usage().Stranded; !maps.Equal(stranded, map[string]int{"b": 1}) {
		t.Errorf("stranded are %v", stranded)
	}
	must(t, sender.Close())
	if left := sender.count(t, sender.stream.blocks(1)); left != 1 {
		t.Errorf("%d blocks are left, want the stranded one", left)
	}

	storetest.Append(t, s.open(partitioned(2, "new"), Hold{}), inPartition(1, 2, storetest.Entry("later", "new")))
	sender = s.open(partitioned(2, "b", "new"), Hold{Partition: 1})
	storetest.Expect(t, sender.Queue("b"), "both")
	storetest.Expect(t, sender.Queue("new"), "later")
}

func TestRepartitionWaitsUntilAllIsSent(t *testing.T) {
	s, spec := newSite(t), partitioned(3, "a")
	var wanted atomic.Int64
	appender, sender := s.open(spec, Hold{Wanted: func() int { return int(wanted.Load()) }}), s.open(spec, Hold{Partition: 2})
	storetest.Append(t, appender, inPartition(2, 3, identified("1", "a")))
	var change router.Change
	parked := storetest.Park(&change, receive(t, sender.Queue("a"), "1")[0])
	change.Sync = true
	must(t, sender.Queue("a").Apply(&change))

	wanted.Store(2)
	wantWait(t, appender, storetest.Entry("refused", "a"))
	if full := appender.Usage().Full; !strings.Contains(full, "from 3 to 2") || !strings.Contains(full, "partitions = 3") {
		t.Fatalf("the reason is %q", full)
	}
	wanted.Store(0)
	storetest.Append(t, appender, inPartition(2, 3, storetest.Entry("cancelled", "a")))
	wanted.Store(2)
	finish(t, sender.Queue("a"), receive(t, sender.Queue("a"), "cancelled")...)
	wantWait(t, appender, storetest.Entry("refused", "a"))

	finish(t, sender.Queue("a"), parked)
	storetest.Append(t, appender, inPartition(1, 2, identified("1", "a")), inPartition(1, 2, storetest.Entry("2", "a")))
	if layout, err := Declare(t.Context(), s.options(spec)); layout.Partitions != 2 || layout != appender.Layout() {
		t.Fatalf("the layout is %v, %v", layout, err)
	}
	queue := s.open(spec, Hold{Partition: 1}).Queue("a")
	finish(t, queue, receive(t, queue, "2")...)

	wanted.Store(4)
	storetest.Append(t, appender, inPartition(2, 4, storetest.Entry("3", "a")))
	receive(t, sender.Queue("a"), "3")
}
