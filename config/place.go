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
		place := *named
		place.Range = b.header
		return place
	}
	return b.addressOn(d.brokerNamed(b.label, b.header))
}

func (b *block) addressOn(broker *Broker) Place {
	place := Place{Range: b.header, Broker: broker}
	if broker == nil && !slices.ContainsFunc(addressAttributes, b.has) {
		return place // the label may be a slip for a destination
	}
	if attribute := b.oneOf(addressAttributes...); attribute != "" {
		place.Address = message.Address{Kind: addressKinds[attribute], Name: b.name(attribute)}
		if fault := place.nameFault(); fault != "" {
			b.invalid(attribute, fault)
		}
	}
	return place
}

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
	names := slices.Collect(maps.Keys(d.destinations))
	for _, broker := range d.config.Brokers {
		if broker.Name == name {
			return broker
		}
		names = append(names, broker.Name)
	}
	if name != "" && !d.incomplete {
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

func (p Place) isValid() bool { return p.Broker != nil && p.Broker.URL != nil && p.Address.Name != "" }

func (p Place) isOn(protocol Protocol) bool { return p.Broker != nil && p.Broker.Protocol == protocol }

// Identity tells places apart by where they are, whatever the config calls the broker.
func (p Place) Identity() string {
	broker := p.Broker.URL.Host + strings.TrimSuffix(p.Broker.URL.Path, "/")
	if p.Broker.URL.Port() == "0" {
		broker = p.Broker.Name
	}
	return fmt.Sprintf("%s://%s/%s", p.Broker.Protocol, broker, p.Address.Name)
}

// feeds reports whether what is sent to p is read from source, however often.
func (p Place) feeds(source Place) bool {
	if !p.isValid() || !source.isValid() || p.Broker.Protocol != source.Broker.Protocol {
		return false
	}
	// A message is not sent to a topic twice. On NATS a queue and a topic are one subject.
	if p.Address.Kind == message.Topic || source.Address.Kind == message.Topic && !p.isOn(NATS) {
		return false
	}
	// Another login may be another NATS account, with subjects of its own.
	if p.isOn(NATS) && p.Broker.Username != source.Broker.Username {
		return false
	}
	if p.Address.Name != source.Address.Name && (!p.isOn(NATS) || !wildcardMatches(source.Address.Name, p.Address.Name)) {
		return false
	}
	source.Address = p.Address
	return p.Identity() == source.Identity()
}

// wildcardMatches reports whether pattern has a wildcard, and covers the subject.
func wildcardMatches(pattern, subject string) bool {
	if !strings.ContainsAny(pattern, "*>") {
		return false
	}
	segments := strings.Split(subject, ".")
	for i, wanted := range strings.Split(pattern, ".") {
		switch {
		case i == len(segments):
			return false
		case wanted == ">":
			return true
		case wanted != "*" && wanted != segments[i]:
			return false
		}
	}
	return len(segments) == strings.Count(pattern, ".")+1
}
