package router

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

func (r Route) withDefaults() Route {
	r.Tries = cmp.Or(r.Tries, DefaultTries)
	r.ReplyTimeout = cmp.Or(r.ReplyTimeout, DefaultReplyTimeout)
	r.HeldRetry = cmp.Or(r.HeldRetry, DefaultHeldRetry)
	r.DrainTimeout = cmp.Or(r.DrainTimeout, DefaultDrainTimeout)
	r.MaxMessageSize = cmp.Or(r.MaxMessageSize, DefaultMaxMessageSize)
	r.From.Window = cmp.Or(r.From.Window, DefaultWindow)
	r.From.Reader.Route = cmp.Or(r.From.Reader.Route, r.Name)
	r.Keeping.DedupeWindow = cmp.Or(r.Keeping.DedupeWindow, DefaultDedupeWindow)
	r.To = slices.Clone(r.To)
	for i := range r.To {
		r.To[i].Tries = cmp.Or(r.To[i].Tries, r.Tries)
	}
	return r
}

func (r *Route) validate() error {
	switch {
	case r.Name == "":
		return errors.New("it has no name")
	case r.From.Broker == nil:
		return errors.New("it has no source")
	case len(r.To) == 0:
		return errors.New("it has no destination")
	case r.DeadLetter != nil && r.DeadLetter.Broker == nil:
		return errors.New("its dead-letter place has no broker")
	case r.Keeping.Store != nil && r.Keeping.Shared != nil:
		return errors.New("it has both a store of its own and a shared one")
	case r.Keeping.Partitions > 1 && r.Keeping.Shared == nil:
		return errors.New("partitions need a shared store")
	case r.Keeping.hasStore() == (r.Keeping.Reliability == Direct):
		return errors.New("it must have both a store and a level other than direct, or neither")
	case !r.Keeping.hasStore() && r.Keeping.NonPersistent != Direct:
		return errors.New("a level for non-persistent messages needs a store")
	case r.Guarantee == ExactlyOnce && (r.Keeping.Reliability != Assured || r.Keeping.NonPersistent > Assured):
		return errors.New("exactly-once needs an assured store")
	}
	named := map[string]bool{}
	for _, to := range r.To {
		if to.Name == "" || to.Broker == nil || named[to.Name] {
			return fmt.Errorf("destination %q needs a broker and a name of its own", to.Name)
		}
		named[to.Name] = true
		if to.MaxInFlight > 0 && to.MaxInFlight < r.Keeping.Partitions {
			return fmt.Errorf("destination %q allows %d messages in flight, which is less than one for each of the %d partitions", to.Name, to.MaxInFlight, r.Keeping.Partitions)
		}
		if err := to.Compress.validate(); err != nil {
			return fmt.Errorf("destination %q: %w", to.Name, err)
		}
	}
	return nil
}
