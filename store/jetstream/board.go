package jetstream

import (
	"encoding/json"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmrouter/wasmrouter/bridge"
)

// The bucket of leases forgets a key one lease time after it was last written.
// Its values are a [card] in JSON, and ROUTE is a digest of the route's name:
//
//	ROUTE.m.REPLICA    a member: what its config says, and whether it seeks leases
//	ROUTE.p.PARTITION  a lease: who has it

// card is the value of a key.
type card struct {
	Replica string `json:"replica"`
	// Token tells one joining, or one tenure of a lease, from the same replica's others.
	Token string `json:"token"`

	// Wants is the number of partitions in the member's config, and Sees that in the store.
	Wants int  `json:"wants,omitempty"`
	Sees  int  `json:"sees,omitempty"`
	Seeks bool `json:"seeks,omitempty"`
	Ends  Ends `json:"ends,omitzero"`
	// Pauses are the latest that the member has heard of.
	Pauses pauses `json:"pauses,omitzero"`
	// Mends says that the member is a command, during which no replica may take a lease.
	Mends bool `json:"mends,omitempty"`
}

func (c card) encode() []byte {
	value, _ := json.Marshal(c) // it has nothing that could fail
	return value
}

// cardOf is zero for anything but a card, such as the empty value of a deleted key.
func cardOf(value []byte) (c card) {
	if json.Unmarshal(value, &c) != nil {
		return card{}
	}
	return c
}

func routeKey(route string) string { return bridge.KeyOf(route).String() }

func memberKey(route, replica string) string {
	return routeKey(route) + ".m." + bridge.KeyOf(replica).String()
}

func leaseKey(route string, partition int) string {
	return routeKey(route) + ".p." + strconv.Itoa(partition)
}

// posting is the last that is known of a key.
type posting struct {
	// card is zero if the key was deleted.
	card
	value    string
	revision uint64
	// written is by the server's clock, and zero for our own write. seen is by ours.
	written, seen time.Time
}

func postingOf(entry jetstream.KeyValueEntry) posting {
	return posting{card: cardOf(entry.Value()), value: string(entry.Value()), revision: entry.Revision(), written: entry.Created(), seen: time.Now()}
}

// board is the keys of one route. The server says nothing when one expires, so
// the board works that out.
type board struct {
	postings map[string]posting
	// latest is the last that the watch brought. It relates the server's clock to ours,
	// which tells the age of a key that was written before we began to watch.
	latest posting
}

// post reports whether the posting is more than a renewal.
func (b *board) post(key string, p posting, lease time.Duration) (isNews bool) {
	if !p.written.IsZero() {
		b.latest = p
	}
	old, known := b.postings[key]
	known = known && p.seen.Before(b.expiry(old, lease))
	if known && old.revision >= p.revision {
		return false
	}
	b.postings[key] = p
	return !known || old.value != p.value
}

func (b *board) expiry(p posting, lease time.Duration) time.Time {
	if !p.written.IsZero() {
		if written := b.latest.seen.Add(p.written.Sub(b.latest.written)); written.Before(p.seen) {
			return written.Add(lease)
		}
	}
	return p.seen.Add(lease)
}

// sighting is what is alive on a board at one moment.
type sighting struct {
	members []card
	holders map[int]string
	// until is when the first of these expires, unless it is renewed.
	until time.Time
}

func (b *board) look(now time.Time, lease time.Duration) sighting {
	seen := sighting{holders: map[int]string{}, until: now.Add(lease)}
	for key, p := range b.postings {
		expiry := b.expiry(p, lease)
		if now.Sub(expiry) > lease {
			delete(b.postings, key)
		}
		if p.Replica == "" || !now.Before(expiry) {
			continue
		}
		if expiry.Before(seen.until) {
			seen.until = expiry
		}
		if _, number, isLease := strings.Cut(key, ".p."); !isLease {
			seen.members = append(seen.members, p.card)
		} else if partition, err := strconv.Atoi(number); err == nil {
			seen.holders[partition] = p.Replica
		}
	}
	return seen
}
