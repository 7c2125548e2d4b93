package app

import (
	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/config"
	"github.com/wasmrouter/wasmrouter/message"
	"github.com/wasmrouter/wasmrouter/router"
)

func (a *App) place(place config.Place) router.Place {
	return router.Place{Broker: a.Broker(place.Broker.Name), BrokerName: place.Broker.Name, Address: place.Address, Timeout: place.Broker.Timeout}
}

// source reads one member of a replicated topic. Only a route that may lose
// messages moves on to another, which has kept nothing for it.
func (a *App) source(block config.Place, mayLose bool) router.Place {
	place := a.place(block)
	if !mayLose {
		return place
	}
	var members []bridge.Broker
	for _, member := range block.Members {
		members = append(members, bridge.At(a.Broker(member.Broker.Name), member.Address))
	}
	if members != nil {
		place.Broker = bridge.Failover(members...)
	}
	return place
}

func (a *App) sink(block config.Place) router.Place {
	place := a.place(block)
	var members []bridge.Member
	for _, member := range block.Members {
		members = append(members, bridge.Member{Name: member.MemberName(), Broker: bridge.At(a.Broker(member.Broker.Name), member.Address)})
	}
	if members != nil {
		place.Broker = bridge.Distributed(members...)
	}
	return place
}

func (a *App) destination(to *config.To) router.Destination {
	destination := router.Destination{
		Place: a.sink(to.Place), Name: to.Name, Decompress: to.Decompress, Tries: to.Tries,
		When: to.When, Otherwise: to.Otherwise, Filters: a.filters.of(to.Filters),
		Rate: to.Rate, MaxInFlight: to.MaxInFlight, RetryDelay: to.RetryDelay,
		Options: options(to), DelaysAll: to.Options.Delay > 0,
		HasMembers: len(to.Members) > 0, KeepsReplyTo: len(to.Members) > 0 || to.Broker.Protocol == config.HTTP || to.Options.ReplyTo.Name != "",
		AtLeastOnce: to.Guarantee == config.AtLeastOnce, MaxReliability: level(to.MaxReliability),
	}
	if to.Compress != nil {
		destination.Compress = router.Compression(*to.Compress)
	}
	if to.Template != nil {
		destination.AddressOf, destination.Address = to.Template.Address, to.Template.Sample()
		if to.Address.Kind != message.Topic {
			destination.Address.Name = "" // opening the sample could create it
		}
	}
	return destination
}

func options(to *config.To) (options bridge.Options) {
	set := to.Options
	if set.Priority.Stated() {
		options = options.WithPriority(set.Priority.Level())
	}
	if set.TTL > 0 {
		options = options.WithTTL(set.TTL)
	}
	if set.Delay > 0 {
		options = options.WithDelay(set.Delay)
	}
	if set.Persistent != nil {
		options = options.WithPersistence(*set.Persistent)
	}
	if set.Type != "" {
		options = options.WithType(set.Type)
	}
	if set.CorrelationID != "" {
		options = options.WithCorrelationID(set.CorrelationID)
	}
	if set.ReplyTo.Name != "" {
		options = options.WithReplyTo(set.ReplyTo)
	}
	if set.StampUserID {
		options = options.WithDefaultUserID(to.Broker.Username)
	}
	for _, property := range set.Properties {
		options = options.WithProperty(property.Name, property.Value)
	}
	return options
}
