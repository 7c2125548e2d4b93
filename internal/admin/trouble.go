package admin

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/wasmrouter/wasmrouter/router"
)

// Part is where in a route a trouble is.
type Part string

// The parts of a route.
const (
	WholeRoute  Part = "route"
	Source      Part = "source"
	Store       Part = "store"
	Destination Part = "destination"
)

// Trouble is one reason why messages do not move.
type Trouble struct {
	Route       string `json:"route"`
	Part        Part   `json:"part"`
	Destination string `json:"destination,omitempty"`
	Text        string `json:"text"`
	// DownSince is set if the trouble is a connection.
	DownSince time.Time `json:"down_since,omitzero"`
	// Held says that the list of held units tells more.
	Held bool `json:"held,omitempty"`
}

// TroublesOf lists what keeps a route's messages waiting, from its source to its destinations.
func TroublesOf(route router.RouteStatus) []Trouble {
	var troubles []Trouble
	part, destination := WholeRoute, ""
	add := func(when bool, trouble Trouble) {
		if when {
			trouble.Route, trouble.Part, trouble.Destination = route.Name, part, destination
			troubles = append(troubles, trouble)
		}
	}
	connection := func(prefix string, status router.ConnectionStatus) {
		add(!status.Connected && !status.Standby, Trouble{Text: prefix + cmp.Or(status.Reason, "connecting"), DownSince: status.Since})
	}
	add(route.Paused != "", Trouble{Text: route.Paused})

	part = Source
	connection("", route.Source)
	add(route.WindowFull, Trouble{Text: fmt.Sprintf("the source's window is full: %d messages wait to be acknowledged", route.Unacknowledged)})
	add(route.Unreadable > 0, Trouble{Text: english.Plural(route.Unreadable, "message", "") + " cannot be read", Held: true})
	add(route.Standstill, Trouble{Text: "a message failed before its unit was known, and the whole route waits", Held: true})

	if part = Store; route.Store != nil {
		add(route.Store.Full != "", Trouble{Text: "taking nothing: " + route.Store.Full})
		for _, name := range slices.Sorted(maps.Keys(route.Store.Stranded)) {
			add(true, Trouble{Text: fmt.Sprintf("%s for the destination %q, which this config lacks; put it back, or see `router store move`",
				english.Plural(route.Store.Stranded[name], "message waits", "messages wait"), name)})
		}
	}
	if route.Roster != nil {
		add(route.Roster.Trouble != "", Trouble{Text: route.Roster.Trouble})
	}
	for _, to := range route.Destinations {
		part, destination = Destination, to.Name
		before := len(troubles)
		add(to.Paused, Trouble{Text: "paused by an operator"})
		connection("", to.Sink)
		add(to.WaitReason != "", Trouble{Text: "waiting: " + to.WaitReason})
		if to.DeadLetter != nil {
			connection("dead_letter: ", *to.DeadLetter)
		}
		held := english.Plural(to.HeldUnits, "unit", "") + " held"
		if to.HoldsRoute {
			held += ", and the whole route waits"
		}
		add(to.HeldUnits > 0, Trouble{Text: held, Held: true})
		isLate := !to.OldestAt.IsZero() && time.Since(to.OldestAt) > time.Minute
		add(isLate && len(troubles) == before && route.Paused == "", Trouble{Text: "a message has been pending for over a minute"})
	}
	return troubles
}
