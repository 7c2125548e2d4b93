package jetstream

import (
	"strings"
	"testing"
	"time"

	"github.com/wasmrouter/wasmrouter/internal/wake"
	"github.com/wasmrouter/wasmrouter/router"
)

// FuzzBoard has a replica make its plan from whatever the bucket has: a key and a value on each line.
func FuzzBoard(f *testing.F) {
	other := card{Replica: "other", Token: "t", Wants: 4, Sees: 4, Seeks: true, Pauses: firstPauses(router.Pauses{Route: true})}
	member := string(other.encode())
	f.Add("m.1 " + member + "\np.0 " + member + "\np.3 " + `{"replica":"self"}`)
	f.Add("m.1 " + member + "\nm.2 " + member + "\nm.3 " + member + "\np.-1 " + member + "\np.999 {\np.x " + member)
	f.Fuzz(func(t *testing.T, lines string) {
		now, times := time.Now(), timing{time.Hour}
		r := &replica{
			store: &Store{self: "self", options: Options{Lease: times.lease}, feed: feed{heard: now}},
			spec:  router.LogSpec{Route: "orders", Partitions: 4}, partitions: 4, isHeard: true, isAdmitted: true, awaiting: 1,
			board: board{postings: map[string]posting{}}, toAnnounce: wake.NewSignal(), toEnrol: wake.NewSignal(), toSteer: wake.NewSignal(),
		}
		for revision, line := range strings.Split(lines, "\n") {
			key, value, _ := strings.Cut(line, " ")
			r.hear(routeKey("orders")+"."+key, posting{card: cardOf([]byte(value)), value: value, revision: uint64(revision + 1), seen: now}, times)
		}
		r.decide(now, times)
		holders := r.Roster().Holders
		for _, due := range r.due {
			if holder := holders[due.partition]; holder != "" && holder != "self" {
				t.Errorf("it would take partition %d from %q", due.partition, holder)
			}
		}
	})
}
