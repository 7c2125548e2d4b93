package config

import (
	"cmp"
	"fmt"
	"strings"
)

const (
	largestMessage       = 1 << 30
	mostTries            = 1000
	largestWindow        = 65535
	defaultCompressAbove = 4 << 10
)

func (d *decoder) route(b *block) *Route {
	defer b.close()
	route := &Route{
		Name: b.label, Range: b.header,
		Order: choice(b, "order", OrderUnit, OrderTotal, OrderNone), OrderBy: b.name("order_by"),
		Tries: b.integer("tries", 1, mostTries), HeldRetry: b.duration("held_retry"),
		MaxMessageSize: cmp.Or(b.size("max_message_size", 1, largestMessage), d.config.MaxMessageSize),
	}
	if route.Order != OrderUnit {
		b.refuse("order_by", fmt.Sprintf("With order = %q there are no units to name. Remove one of the two.", route.Order))
	}

	d.keeping(b, route)

	if inner := b.single("from", "broker"); inner != nil {
		route.From = d.from(inner)
	} else {
		b.lacks("a from block", `Add from "BROKER" { queue = "NAME" }.`)
	}
	route.DropUnless, route.Filters = b.selector("drop_unless"), d.filters(b)
	d.destinations(b, route)
	if inner := b.single("dead_letter", "broker"); inner != nil {
		route.DeadLetter = new(d.sendingPlace(inner))
		inner.close()
		if route.DeadLetter.feeds(route.From.Place) {
			b.problem(inner.header, "Dead letters would go back to the source", "They would fail again for ever. Give them a queue of their own.")
		}
	}
	return route
}

func (d *decoder) from(b *block) From {
	defer b.close()
	from := From{
		Place: d.place(b), Consumer: b.name("consumer"),
		Window: b.integer("window", 1, largestWindow), AllowEmptyBody: b.flag("allow_empty_body"),
	}
	if from.Selector = b.selector("selector"); from.isOn(NATS) {
		b.refuse("selector", "NATS has no selectors. To select in the router, use drop_unless or when.")
	}
	if strings.ContainsAny(from.Consumer, ` .*>/\`) {
		b.invalid("consumer", `It can have no space and none of . * > / \.`)
	}
	return from
}

func (d *decoder) destinations(b *block, route *Route) {
	named := map[string]*To{}
	for _, inner := range b.labelled("to", "broker") {
		to := d.to(inner, route)
		if first := named[to.Name]; first != nil && to.Name != "" {
			b.problem(inner.header, fmt.Sprintf("Two destinations named %q in %s", to.Name, b.title),
				fmt.Sprintf(`The first is at %s. If you mean to send there twice, give one a name = "...".`, where(first.Range)))
		}
		named[to.Name] = to
		route.To = append(route.To, to)
	}
	if len(route.To) == 0 {
		b.lacks("a to block", `Add to "BROKER" { queue = "NAME" }.`)
	}
}

func (d *decoder) to(b *block, route *Route) *To {
	defer b.close()
	to := &To{Place: d.sendingPlace(b), Name: b.name("name"), Decompress: b.flag("decompress"), Tries: b.integer("tries", 1, mostTries)}
	if to.Name == "" && to.isValid() {
		to.Name = to.Broker.Name + "/" + to.Address.Name
	}
	to.When, to.Otherwise, to.Filters = b.selector("when"), b.flag("otherwise"), d.filters(b)
	if to.Otherwise {
		b.refuse("when", "otherwise takes what no when matches. Keep one of the two.")
	}
	toKeeping(b, to, route)
	if inner := b.single("compress", ""); inner != nil {
		to.Compress = &Compress{Algorithm: choice(inner, "algorithm", "zstd", "gzip", "s2"), Above: defaultCompressAbove}
		if inner.has("above") {
			to.Compress.Above = inner.size("above", 0, largestMessage)
		}
		inner.close()
	}
	return to
}
