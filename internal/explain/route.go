package explain

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/wasmrouter/wasmrouter/config"
	"github.com/wasmrouter/wasmrouter/message"
	"github.com/wasmrouter/wasmrouter/router"
)

func routePromises(route *config.Route, store *config.Store) []promise {
	return []promise{
		about("Loss", loss(route)...),
		about("Order", order(route)...),
		about("Failure", failure(route)...),
		about("Dropped", dropped(route)...),
		about("Outage", outage(route)...),
		about("Replicas", replicas(route, store)...),
		about("Partitions", partitions(route)...),
		about("On connecting", sourceConditions(route)...),
	}
}

func isStored(route *config.Route) bool { return route.Reliability != config.Direct }

func isPlainTopic(from config.From) bool {
	return from.Address.Kind == message.Topic && from.Subscription == "" && from.Broker.Protocol != config.HTTP
}

// levels say when each level acknowledges, and what loses a message at it.
var levels = map[config.Reliability]struct{ acknowledged, lost string }{
	config.Assured:    {"once it is synced to the store", "the store's disk is lost"},
	config.Reliable:   {"once it is written to the store", "the power fails before the next sync"},
	config.Express:    {"once it is in memory", "the process dies"},
	config.BestEffort: {"once it is in memory", "the process dies, or memory or the quota is full"},
}

// sharedLevels are the same for a store on a broker.
var sharedLevels = map[config.Reliability]struct{ acknowledged, lost string }{
	config.Assured:    {"once JetStream has confirmed it", quorumLost},
	config.Reliable:   {"once JetStream has confirmed it", quorumLost},
	config.Express:    {"once JetStream has confirmed it", quorumLost},
	config.BestEffort: {"once JetStream has confirmed it", "the quota is full, if " + quorumLost},
}

const quorumLost = "most of the servers that keep the store lose power or their disks together"

func loss(route *config.Route) []string {
	const forgotten = "a destination loses what it has confirmed."
	levels := levels
	if isShared(route) {
		levels = sharedLevels
	}
	level, other := levels[route.Reliability], levels[route.NonPersistent]
	differs := route.NonPersistent != "" && route.NonPersistent != route.Reliability
	switch {
	case route.Guarantee == config.AtMostOnce:
		return []string{
			"A message is acknowledged before anything else is done (at_most_once). It is lost if a send is cut off,",
			when(!isStored(route), "if the router stops while it has the message,"),
			when(isStored(route), fmt.Sprintf("if the router dies before storing it, if %s (%s),", level.lost, route.Reliability)),
			"or if " + forgotten,
			when(differs, fmt.Sprintf("A non-persistent one is kept as %s, and lost if %s.", route.NonPersistent, other.lost)),
		}
	case !isStored(route):
		return []string{"A message is acknowledged once each of its destinations has confirmed it (direct). The router loses none, but one is lost if " + forgotten}
	}
	return []string{
		fmt.Sprintf("A message is acknowledged %s (%s). It is lost if %s, or if %s", level.acknowledged, route.Reliability, level.lost, forgotten),
		when(differs, fmt.Sprintf("A non-persistent one is acknowledged %s (%s), and lost if %s.", other.acknowledged, route.NonPersistent, other.lost)),
		when(isShared(route), "A confirm from JetStream is a write to a quorum, not an fsync: unless its sync_interval is always, a server syncs every two minutes."),
	}
}

func order(route *config.Route) []string {
	switch route.Order {
	case config.OrderNone:
		return []string{`None is promised (order = "none").`}
	case config.OrderTotal:
		return []string{`The whole route is one unit (order = "total"), so a message that waits holds up all behind it.`}
	}
	names := list(", else ", when(len(route.EveryFilter()) > 0, "the one that a filter sets"),
		when(route.OrderBy != "", fmt.Sprintf("the property %q", route.OrderBy)), message.UnitOfOrderProperty, "JMSXGroupID")
	return []string{
		"Kept within a unit: " + names + ".",
		"Messages with no unit go in source order, but may pass one that is refused or put off.",
		byProtocol(route.From.Place, map[config.Protocol]string{
			config.STOMP: "ActiveMQ hides JMSXGroupID, so from there all messages with no other unit form one.",
		}),
	}
}

func tries(count int) string {
	if count = cmp.Or(count, router.DefaultTries); count > 1 {
		return fmt.Sprintf("%d times", count)
	}
	return "once"
}

func failure(route *config.Route) []string {
	everyConditional := true
	for _, to := range route.To {
		everyConditional = everyConditional && to.When != nil
	}
	filters := len(route.EveryFilter()) > 0
	held := fmt.Sprintf("held%s, and tried again every %s until it passes or an operator skips it.",
		when(route.Order != config.OrderNone, " with its unit"), brief(cmp.Or(route.HeldRetry, router.DefaultHeldRetry)))
	return []string{
		fmt.Sprintf("A message that %s is tried %s.", list(" or that ", "is refused", when(filters, "fails in a filter"),
			when(everyConditional, "matches no when")), tries(route.Tries)),
		when(route.DeadLetter == nil, "There is no dead_letter, so it is then "+held),
		when(route.DeadLetter != nil, "Then it is dead-lettered, as is an expired one, and those behind it go on. If the dead_letter refuses it, it is "+held),
		when(filters && route.DeadLetter != nil, "A dead letter is the message as it came, with whatever a filter would have taken out."),
		when(filters && route.Order == config.OrderUnit && route.DeadLetter == nil, "If a filter had yet to name its unit, the whole route waits."),
	}
}

func dropped(route *config.Route) []string {
	toTopic := false
	for _, to := range route.To {
		toTopic = toTopic || to.Address.Kind == message.Topic
	}
	drops := list("; ",
		when(route.DropUnless != nil, "what drop_unless does not match"),
		when(len(route.EveryFilter()) > 0, "what a filter drops"),
		when(route.DeadLetter == nil, "what has expired"),
		when(toTopic, "what would loop back to a topic that it has been on"),
		when(route.Guarantee == config.ExactlyOnce, fmt.Sprintf("a message whose ID was taken within %s of connected time",
			brief(cmp.Or(route.DedupeWindow, router.DefaultDedupeWindow)))))
	if drops == "" {
		return []string{"Nothing."}
	}
	return []string{strings.ToUpper(drops[:1]) + drops[1:] + "."}
}

func outage(route *config.Route) []string {
	const retried = "A destination that is down is tried for ever, and uses no tries."
	several := len(route.To) > 1
	if !isStored(route) {
		waiting := "Messages wait at the source."
		if isPlainTopic(route.From) && route.Guarantee == config.AtMostOnce {
			waiting = "What is published meanwhile may be missed."
		}
		return []string{retried, when(!several, waiting), when(several, fmt.Sprintf(
			"With no store it stalls the others, once the window (%d messages) is full. The source is not attached until all are up.",
			cmp.Or(route.From.Window, router.DefaultWindow)))}
	}
	then := "the route takes no more"
	if route.Reliability == config.BestEffort {
		then = "messages are discarded"
	}
	return []string{retried, fmt.Sprintf("Its messages wait in the store%s, until the route's quota or the disk is full: then %s.",
		when(several, " and the others go on"), then),
		when(isShared(route), "While the store's broker is down, nothing is taken or sent.")}
}

func sourceConditions(route *config.Route) []string {
	from := route.From
	selector := when(from.Selector != nil, "The selector is refused by a broker that would ignore it, such as RabbitMQ.")
	const misses = "what is published while the router is away is missed."
	var limited, uncovered, plain string
	switch {
	case from.Address.Kind != message.Topic:
		limited = "A RabbitMQ quorum queue may discard a message that is delivered too often; each reconnection counts."
	case !isPlainTopic(from):
	case route.Guarantee == config.AtMostOnce:
		plain, uncovered = "With no subscription, "+misses, "Unless a stream covers the topic, "+misses
	default:
		uncovered = "The topic is refused unless a stream covers it."
	}
	return []string{selector, byProtocol(from.Place, map[config.Protocol]string{
		config.NATS: uncovered,
		config.AMQP: list(" ", plain, limited),
		config.STOMP: list(" ", plain, limited,
			when(!from.AllowEmptyBody, "From ActiveMQ an empty, Map, Stream or Object message stays at the source, with its unit."),
			when(from.AllowEmptyBody, "From ActiveMQ a Map, Stream or Object message loses its body (allow_empty_body)."),
			"RabbitMQ leaves out most typed properties of an AMQP producer; prefer an amqp URL for it."),
	})}
}
