package streamlog

import (
	"fmt"
	"slices"
	"strings"

	"github.com/wasmrouter/wasmrouter/router"
)

// Backlog is what a destination has yet to finish.
type Backlog struct {
	Route, Destination string
	router.Depth
	// InDoubt says that a checkpoint of it is not empty.
	InDoubt bool
}

// IsEmpty reports whether nothing would be lost with the destination.
func (b Backlog) IsEmpty() bool { return b.Entries == 0 && !b.InDoubt }

// addBacklogs adds a partition's share to a list that is sorted by destination.
func addBacklogs(backlogs []Backlog, h *head, partition int, s summary) []Backlog {
	of := func(name string) *Backlog {
		index, found := slices.BinarySearchFunc(backlogs, name, func(b Backlog, name string) int { return strings.Compare(b.Destination, name) })
		if !found {
			backlogs = slices.Insert(backlogs, index, Backlog{Destination: name})
		}
		return &backlogs[index]
	}
	for _, name := range h.names {
		of(name).Entries += int(h.appended(partition, name))
	}
	for _, q := range s.queues {
		b := of(q.name)
		b.Entries += q.parked - int(q.finished)
		b.Parked, b.HeldUnits, b.InDoubt = b.Parked+q.parked, b.HeldUnits+q.held, b.InDoubt || q.inDoubt
	}
	return backlogs
}

func bytesOf(h *head, partition int, s summary) int64 {
	return h.tally(partition).bytes - s.freed + s.lotBytes
}

func (h *head) identityBytes() int64 { return int64(h.recorded-h.forgotten) * identityCost }

// Usage counts, in partition zero, the bytes of the whole route, and elsewhere those of
// the partition. Stranded always counts the partition's own.
func (l *Log) Usage() router.StoreUsage {
	l.mu.Lock()
	defer l.mu.Unlock()
	usage := router.StoreUsage{Bytes: l.used(), MaxBytes: l.spec.MaxSize, Duplicates: l.intake.duplicates, Discarded: l.intake.discarded}
	for _, b := range addBacklogs(nil, l.head, l.hold.Partition, l.summaryOf(l.hold.Partition)) {
		if b.Entries > 0 && l.queues[b.Destination] == nil {
			if usage.Stranded == nil {
				usage.Stranded = map[string]int{}
			}
			usage.Stranded[b.Destination] = b.Entries
		}
	}
	if l.hold.Partition != 0 {
		return usage
	}
	if usage.Full = l.lackOfRoom(); usage.Full == "" && l.newCount() != 0 {
		usage.Full = fmt.Sprintf("the route is changing from %d to %d partitions, and must first deliver the %d messages that it has, held ones too; "+
			"to cancel, set partitions = %[1]d again", l.head.Partitions, l.newCount(), l.leftToSend())
	}
	return usage
}

// The rest is called with mu held.

func (l *Log) summaryOf(partition int) summary {
	if partition == l.hold.Partition {
		return l.state.summarize(l.head)
	}
	if news := l.others[partition]; news != nil {
		return news.summary
	}
	return summary{}
}

func (l *Log) used() int64 {
	used := bytesOf(l.head, l.hold.Partition, summary{freed: l.state.freed, lotBytes: l.state.lotBytes})
	if l.hold.Partition == 0 {
		for partition := 1; partition < len(l.head.tallies); partition++ {
			used += bytesOf(l.head, partition, l.summaryOf(partition))
		}
	}
	return used
}

func (l *Log) lackOfRoom() string {
	switch {
	case l.used() >= l.spec.MaxSize:
		return "the route has reached its max_size"
	case l.head.identityBytes() >= l.spec.MaxSize:
		return fmt.Sprintf("the %d identities of the route's dedupe_window are all that its max_size allows; shorten the one or raise the other",
			l.head.recorded-l.head.forgotten)
	}
	return l.shortage.reason
}

// waitsForIdentities reports whether an append waits for room that forgetting
// identities would make, and that finishing every entry would not.
func (l *Log) waitsForIdentities() bool {
	in, entries, identities := &l.intake, l.used(), l.head.identityBytes()
	switch lacking := l.shortage.bytes; {
	case entries >= l.spec.MaxSize || l.newCount() != 0:
		return false
	case lacking > 0:
		return in.waiting+len(in.appends) > 0 && entries < lacking && lacking <= entries+identities
	}
	return in.waiting > 0 && identities >= l.spec.MaxSize
}

// newCount is the partition count to change to, or zero.
func (l *Log) newCount() int {
	if l.hold.Wanted == nil {
		return 0
	}
	if wanted := l.hold.Wanted(); wanted > 0 && wanted <= MaxPartitions && wanted != l.head.Partitions {
		return wanted
	}
	return 0
}

// leftToSend counts the entries of all partitions. News that is late makes it too high, never too low.
func (l *Log) leftToSend() (entries int) {
	var backlogs []Backlog
	for partition := range max(len(l.head.tallies), 1) {
		backlogs = addBacklogs(backlogs, l.head, partition, l.summaryOf(partition))
	}
	for _, b := range backlogs {
		entries += b.Entries
	}
	return entries
}
