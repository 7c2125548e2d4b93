package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/wasmrouter/wasmrouter/message"
)

var addressKinds = map[string]message.AddressKind{"queue": message.Queue, "address": message.Raw}

// place reads a block whose label is a broker and whose body has an address.
func (d *decoder) place(b *block) Place {
	place := Place{Range: b.header, Broker: d.brokerNamed(b)}
	attribute := b.oneOf("queue", "address")
	if attribute == "" {
		return place
	}
	place.Address = message.Address{Kind: addressKinds[attribute], Name: b.name(attribute)}
	if name := place.Address.Name; place.isOn(NATS) && name != "" {
		if strings.Contains(name, " ") || slices.Contains(strings.Split(name, "."), "") {
			b.invalid(attribute, "A NATS subject is words with single dots between them, and no spaces.")
		}
	}
	return place
}

// sendingPlace is a place that must be one address, not a pattern.
func (d *decoder) sendingPlace(b *block) Place {
	place := d.place(b)
	if segments := strings.Split(place.Address.Name, "."); place.isOn(NATS) && (slices.Contains(segments, "*") || slices.Contains(segments, ">")) {
		b.invalid(b.oneOf("queue", "address"), "A message cannot be sent to a wildcard. Name one subject.")
	}
	return place
}

func (d *decoder) brokerNamed(b *block) *Broker {
	var names []string
	for _, broker := range d.config.Brokers {
		if broker.Name == b.label {
			return broker
		}
		names = append(names, broker.Name)
	}
	if b.label != "" && !d.incomplete {
		suggestion := fmt.Sprintf(`Define it: broker %q { url = "..." }.`, b.label)
		if len(names) > 0 {
			suggestion = Suggest(b.label, names)
		}
		d.problem(b.header, fmt.Sprintf("There is no broker %q", b.label), suggestion)
	}
	return nil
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

// feeds reports whether what is sent to p is read from source.
func (p Place) feeds(source Place) bool {
	if !p.isValid() || !source.isValid() || p.Broker.Protocol != source.Broker.Protocol {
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
