package simulation

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"time"

	"github.com/wasmrouter/wasmrouter/message"
	"github.com/wasmrouter/wasmrouter/router"
)

// scenario is the route that a seed chooses, and what is sent through it.
type scenario struct {
	guarantee    router.Guarantee
	reliability  router.Reliability
	destinations int
	window       int
	quota        int64
	deadLetter   bool
	// orderedBatch and takesRuns are those of the sinks.
	orderedBatch int
	takesRuns    bool
	// filterNamesUnits hides the units from the router until the filter has run.
	filterNamesUnits bool
	// brokerGivesKeys says that the source has identities of its own.
	brokerGivesKeys bool

	orders []order
}

// fate is what is meant to happen to an order.
type fate uint8

const (
	passes fate = iota
	isSplit
	isDropped
	isDelayed
	// failsFilter and isRefused last until the world is mended.
	failsFilter
	isRefused
	// isRefusedEverywhere is refused by the dead-letter queue too.
	isRefusedEverywhere
	expires
)

type order struct {
	number int
	unit   string
	fate   fate
}

// parts are what the destinations should get for the order.
func (o order) parts() []string {
	switch o.fate {
	case isDropped:
		return nil
	case isSplit:
		return []string{fmt.Sprint(o.number, "a"), fmt.Sprint(o.number, "b")}
	default:
		return []string{fmt.Sprint(o.number)}
	}
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func newScenario(random *rand.Rand) scenario {
	s := scenario{
		guarantee:    pick(random, router.AtLeastOnce, router.AtLeastOnce, router.ExactlyOnce, router.ExactlyOnce, router.AtMostOnce),
		reliability:  pick(random, router.Direct, router.Direct, router.Assured, router.Assured, router.Reliable, router.Express),
		destinations: pick(random, 1, 1, 2, 3), window: pick(random, 4, 16, 200), quota: pick[int64](random, 4<<10, 1<<30),
		deadLetter: pick(random, false, true), orderedBatch: pick(random, 0, 0, 8), takesRuns: pick(random, false, true),
		filterNamesUnits: pick(random, false, false, true), brokerGivesKeys: pick(random, false, true),
	}
	if s.guarantee == router.ExactlyOnce {
		s.reliability = router.Assured
	}
	units, oddOneIn := pick(random, 1, 3, 20), pick(random, 5, 25, 1000)
	for number := range 120 {
		next := order{number: number, unit: fmt.Sprint("u", random.IntN(units))}
		if random.IntN(10) == 0 {
			next.unit = ""
		}
		if random.IntN(oddOneIn) == 0 {
			next.fate = pick(random, isSplit, isSplit, isDropped, isDelayed, failsFilter, isRefused, isRefusedEverywhere, expires)
		}
		s.orders = append(s.orders, next)
	}
	return s
}

func (s scenario) String() string {
	s.orders = nil
	type fields scenario
	return fmt.Sprintf("%+v", fields(s))
}

func (s scenario) message(o order) *message.Message {
	m := &message.Message{ID: fmt.Sprint("id", o.number), Body: fmt.Append(nil, o.number)}
	if !s.filterNamesUnits {
		m.GroupID = o.unit
	}
	if o.fate == isDelayed && s.reliability != router.Direct {
		m.DeliveryTime = message.TimeOf(time.Now().Add(time.Duration(o.number) * 2 * time.Second))
	}
	if o.fate == expires {
		m.Expiration = message.TimeOf(time.Now().Add(-time.Second))
	}
	return m
}

// orderOf finds the order that a message or a part of it comes from.
func (s scenario) orderOf(m *message.Message) order {
	var number int
	if _, err := fmt.Sscan(strings.TrimRight(string(m.Body), "ab"), &number); err != nil {
		panic(err)
	}
	return s.orders[number]
}

// filter gives each order its fate.
type filter struct {
	scenario
	mended *atomic.Bool
}

func (f filter) NamesUnits() bool { return f.filterNamesUnits }

func (f filter) Apply(m *message.Message, out []*message.Message) ([]*message.Message, error) {
	order := f.orderOf(m)
	if order.fate == failsFilter && !f.mended.Load() {
		return nil, errors.New("the filter fails")
	}
	for _, body := range order.parts() {
		part := m.Clone()
		part.Body = []byte(body)
		if f.filterNamesUnits {
			part.GroupID, part.Marks.UnitSet = order.unit, true
		}
		out = append(out, part)
	}
	return out, nil
}
