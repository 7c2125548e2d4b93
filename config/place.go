package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/wasmrouter/wasmrouter/message"
)

var addressKinds = map[string]message.AddressKind{"queue": message.Queue, "topic": message.Topic, "address": message.Raw}

var addressAttributes = []string{"queue", "topic", "address"}

// place reads a block whose label is a destination, or else a broker, with an address in its body.
func (d *decoder) place(b *block) Place {
	if named := d.destinations[b.label]; named != nil {
		for _, attribute := range addressAttributes {
			b.refuse(attribute, fmt.Sprintf("destination %q has the address already.", b.label))
		}
		for _, member := range named.Each() {
			b.notePlace(member)
		}
		place := *named
		place.Range = b.header
		return place
	}
	return b.addressOn(d.brokerNamed(b.label, b.header))
}

func (b *block) addressOn(broker *Broker) Place {
	place := Place{Range: b.header, Broker: broker}
	defer func() { b.notePlace(place) }()
	// With no broker, the label may be a slip for a destination. A webhook's URL is an address.
	if (broker == nil || place.isWebhook()) && !slices.ContainsFunc(addressAttributes, b.has) {
		return place
	}
	if attribute := b.oneOf(addressAttributes...); attribute != "" {
		place.Address = message.Address{Kind: addressKinds[attribute], Name: b.name(attribute)}
		if fault := place.nameFault(); fault != "" {
			b.invalid(attribute, fault)
		}
	}
	return place
}

func (b *block) notePlace(place Place) {
	if place.Broker != nil {
		b.note(place.Broker.Name+" "+place.Address.String(), place.Broker.Digest[:])
	}
}

func (p Place) isWebhook() bool { return p.isOn(HTTP) && !p.Broker.Listen }

func (p Place) hasSegments() bool { return p.isOn(NATS) || p.Address.Kind == message.Topic }

func (p Place) nameFault() string {
	segments := strings.Split(p.Address.Name, ".")
	switch {
	case p.Address.Name == "":
	case p.isOn(NATS) && (strings.Contains(p.Address.Name, " ") || slices.Contains(segments, "")):
		return "A NATS subject is words with single dots between them, and no spaces."
	case p.hasSegments() && slices.Contains(segments[:len(segments)-1], ">"):
		return "The wildcard > stands for the rest, so it must come last."
	case p.Address.Kind == message.Topic && slices.Contains(segments, "#"):
		return "On every broker the wildcards are * for one segment, and > for the rest."
	}
	return ""
}

func hasWildcard(name string) bool {
	segments := strings.Split(name, ".")
	return slices.Contains(segments, "*") || slices.Contains(segments, ">")
}

// sendingPlace is a place that must be one address, not a pattern.
func (d *decoder) sendingPlace(b *block) Place {
	place := d.place(b)
	if place.hasSegments() && hasWildcard(place.Address.Name) {
		b.problem(b.at(place.Address.Kind.String()), "A message cannot be sent to a wildcard", "Name one address, or make one from ${source.address}.")
	}
	return place
}

func (d *decoder) brokerNamed(name string, at hcl.Range) *Broker {
	for _, broker := range d.config.Brokers {
		if broker.Name == name {
			return broker
		}
	}
	if name != "" && !d.incomplete && !d.gaveUp {
		names := slices.Collect(maps.Keys(d.destinations))
		for _, broker := range d.config.Brokers {
			names = append(names, broker.Name)
		}
		suggestion := fmt.Sprintf(`Define it: broker %q { url = "..." }.`, name)
		if slices.Sort(names); len(names) > 0 {
			suggestion = Suggest(name, names)
		}
		d.problem(at, fmt.Sprintf("There is no broker %q", name), suggestion)
	}
	return nil
}

// Each is the members of a distributed destination, or else the place itself.
func (p Place) Each() []Place {
	if len(p.Members) > 0 {
		return p.Members
	}
	return []Place{p}
}

func (p Place) isValid() bool {
	return p.Broker != nil && p.Broker.URL != nil && (p.Address.Name != "" || p.isWebhook())
}

func (p Place) isOn(protocol Protocol) bool { return p.Broker != nil && p.Broker.Protocol == protocol }

// Identity tells places apart by where they are, whatever the config calls the broker.
func (p Place) Identity() string {
	broker := p.Broker.URL.Host + strings.TrimSuffix(p.Broker.URL.Path, "/")
	if p.Broker.URL.Port() == "0" {
		broker = p.Broker.Name
	}
	return fmt.Sprintf("%s://%s/%s", p.Broker.Protocol, broker, p.Address.Name)
}
