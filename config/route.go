package config

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/wasmrouter/wasmrouter/message"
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
		Replies: choice(b, "replies", TemporaryReplies, AllReplies, NoReplies), ReplyTimeout: b.duration("reply_timeout"),
		Tries: b.integer("tries", 1, mostTries), HeldRetry: b.duration("held_retry"),
		MaxMessageSize: cmp.Or(b.size("max_message_size", 1, largestMessage), d.config.MaxMessageSize),
	}
	if route.Order != OrderUnit {
		b.refuse("order_by", fmt.Sprintf("With order = %q there are no units to name. Remove one of the two.", route.Order))
	}

	d.keeping(b, route)

	if inner := b.single("from", "broker"); inner != nil {
		route.From = d.from(inner, route)
	} else {
		b.lacks("a from block", `Add from "BROKER" { queue = "NAME" }.`)
	}
	route.DropUnless, route.Filters = b.selector("drop_unless"), d.filters(b)
	d.toBlocks(b, route)
	if inner := b.single("dead_letter", "broker"); inner != nil {
		route.DeadLetter = new(d.sendingPlace(inner))
		inner.close()
		if len(route.DeadLetter.Members) > 0 {
			b.problem(inner.header, "A distributed destination for dead letters", "replay reads them from one place. Name one broker, which may have several URLs.")
		}
		if route.DeadLetter.feeds(route.From.Place, false) {
			b.problem(inner.header, "Dead letters would go back to the source", "They would fail again for ever. Give them a queue of their own.")
		}
	}
	d.sharing(b, route)
	b.note(d.config.Site, fmt.Append(nil, route.MaxMessageSize, route.MaxSize, route.Reliability, d.config.DrainTimeout))
	route.Digest = b.digest()
	return route
}

func (d *decoder) from(b *block, route *Route) From {
	defer b.close()
	from := From{
		Place: d.place(b), Consumer: b.name("consumer"),
		Window: b.integer("window", 1, largestWindow), AllowEmptyBody: b.flag("allow_empty_body"),
	}
	if from.Selector = b.selector("selector"); from.isOn(NATS) || from.isOn(HTTP) {
		b.refuse("selector", "HTTP, like NATS, has no selectors. To select in the router, use drop_unless or when.")
	}
	if from.isWebhook() {
		b.problem(b.header, "A webhook cannot be read", "To take messages over HTTP, give the broker listen in place of url.")
	}
	d.subscription(b, &from, route)
	if strings.ContainsAny(from.Consumer, ` .*>/\`) {
		b.invalid("consumer", `It can have no space and none of . * > / \.`)
	}
	return from
}

func (d *decoder) subscription(b *block, from *From, route *Route) {
	from.Subscription, from.Shared = b.name("subscription"), b.flag("shared")
	switch {
	case !from.isValid():
	case from.isOn(HTTP):
		b.refuse("subscription", "A post is answered only once the route has it, so nothing need be kept.")
	case from.Address.Kind != message.Topic:
		b.refuse("subscription", "Only a topic has subscriptions.")
		b.refuse("shared", "Only a topic has subscriptions.")
	case from.Shared && !b.has("subscription"):
		b.lacks("a subscription to share", `Add subscription = "NAME".`)
	case from.Shared && route.Order != OrderNone:
		b.invalid("shared", `Routers that share a subscription each get some of a unit's messages. Set order = "none" on the route, or remove shared, and one router will read while the others stand by.`)
	case !b.has("subscription") && route.Guarantee != AtMostOnce && !from.isOn(NATS): // there a stream may cover it
		b.lacks("a subscription", `Without one, the topic's messages are lost whenever the router is away. Add subscription = "NAME", or accept that with guarantee = "at_most_once" on the route.`)
	}
	// A shared subscription is meant to be the same one everywhere.
	if from.Subscription != "" && d.config.Site != "" && !from.Shared {
		from.Subscription = d.config.Site + "-" + from.Subscription
	}
}

func (d *decoder) toBlocks(b *block, route *Route) {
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
	to := &To{Name: b.name("name"), Decompress: b.flag("decompress"), Tries: b.integer("tries", 1, mostTries), Options: sendOptions(b)}
	to.Place, to.Template = d.templatedPlace(b, route.From.Address)
	if to.Name == "" && len(to.Members) > 0 {
		to.Name = b.label
	} else if to.Name == "" && to.isValid() {
		to.Name = strings.TrimSuffix(to.Broker.Name+"/"+to.Address.Name, "/")
	}
	if to.Options.StampUserID && to.isValid() && to.Broker.Username == "" {
		b.invalid("stamp_user_id", "It stamps the broker's username, and the broker has none.")
	}
	to.When, to.Otherwise, to.Filters = b.selector("when"), b.flag("otherwise"), d.filters(b)
	to.Rate, to.MaxInFlight, to.RetryDelay = b.rate("rate"), b.integer("max_in_flight", 1, largestWindow), b.duration("retry_delay")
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
