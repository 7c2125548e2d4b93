package config

import (
	"fmt"
	"slices"
)

// destination reads a destination block: one address, or the members of a distributed one.
func (d *decoder) destination(b *block) {
	defer b.close()
	var members []Place
	if b.has("broker") {
		for _, name := range b.oneOrMore("broker") {
			members = append(members, b.addressOn(d.brokerNamed(name, b.at("broker"))))
		}
	}
	blocks := b.labelled("member", "broker")
	for _, inner := range blocks {
		addressed := inner
		if !slices.ContainsFunc(addressAttributes, inner.has) && slices.ContainsFunc(addressAttributes, b.has) {
			addressed = b
		}
		members = append(members, addressed.addressOn(d.brokerNamed(inner.label, inner.header)))
		inner.close()
	}
	if len(blocks) == 0 && !b.has("broker") {
		b.lacks("a broker", `Add broker = "NAME", or a member "BROKER" block for each member.`)
		b.attributeNames = append(b.attributeNames, addressAttributes...)
	}
	if slices.ContainsFunc(d.config.Brokers, func(broker *Broker) bool { return broker.Name == b.label }) {
		b.problem(b.header, b.title+" has the name of a broker", "A label could then mean either. Rename one.")
		return
	}

	place := &Place{}
	d.destinations[b.label] = place
	if len(members) == 0 || slices.ContainsFunc(members, func(member Place) bool { return !member.isValid() }) {
		return
	}
	if *place = members[0]; len(members) > 1 {
		place.Members = members
	}
	for i, member := range members {
		if member.Address.Kind != place.Address.Kind {
			b.problem(member.Range, "The members of "+b.title+" are of different kinds", "Make them all queues, or all topics.")
		} else if slices.ContainsFunc(members[:i], func(other Place) bool { return other.MemberName() == member.MemberName() }) {
			b.problem(member.Range, fmt.Sprintf("%s has the member %s twice", b.title, member.MemberName()), "Remove one.")
		}
	}
}

// MemberName identifies a member of a distributed destination. Units are dealt out by it.
func (p Place) MemberName() string { return p.Broker.Name + "/" + p.Address.Name }
