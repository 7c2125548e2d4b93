package explain

import (
	"fmt"

	"github.com/wasmrouter/wasmrouter/config"
	"github.com/wasmrouter/wasmrouter/message"
)

func destinationPromises(route *config.Route, to *config.To) []promise {
	return []promise{
		about("Repeats", repeats(route, to)...),
		about("Speed", speed(route, to)...),
		about("Failure", destinationFailure(route, to)...),
		about("Time", timing(route, to)...),
		about("On connecting", destinationConditions(to)...),
	}
}

func repeats(route *config.Route, to *config.To) []string {
	switch to.Guarantee {
	case config.AtMostOnce:
		return []string{"None: a send whose outcome is unknown is given up, and counted as abandoned."}
	case config.ExactlyOnce:
		return []string{
			"None: after a lost confirm the broker's records or its duplicate detection settle the send. If they cannot, the message is held for an operator.",
			"A message with no ID from a filter, its producer or its broker fails.",
		}
	}
	// A key outlasts a redelivery only if the source names its messages, or exactly_once has already left the copy out.
	redelivered := when(route.Guarantee != config.ExactlyOnce, byProtocol(route.From.Place, map[config.Protocol]string{
		config.AMQP:  ", unless the source delivered it again: AMQP gives it no identity",
		config.STOMP: ", unless a source other than ActiveMQ delivered it again",
		config.HTTP:  ", unless the application posted it again",
	}))
	return []string{
		"Possible: after a crash or a lost confirm a message is sent again.",
		when(isShared(route), "A replica that was frozen past its lease can still finish a send. Unless the broker drops or fences that copy, it comes late, behind newer messages."),
		when(len(to.Members) == 0, byProtocol(to.Place, map[config.Protocol]string{
			config.NATS: "A stream drops the copy within its duplicate window" + redelivered + ".",
			config.AMQP: when(to.Broker.DuplicateWindow > 0, "Artemis or Service Bus drops the copy within duplicate_window"+redelivered+"."),
			config.HTTP: when(!to.Broker.Listen, "The copy has the same Idempotency-Key"+redelivered+"."),
		})),
	}
}

func speed(route *config.Route, to *config.To) []string {
	var batches string
	if len(to.Members) == 0 && to.Template == nil { // those sinks never take a batch whole
		batches = byProtocol(to.Place, map[config.Protocol]string{
			config.NATS:  ", or a batch into an atomic stream of a router's embedded server",
			config.STOMP: ", or a batch on ActiveMQ",
		})
	}
	return []string{
		when(route.Order != config.OrderNone, "A unit moves one message for each confirm"+batches+"."),
		when(route.Order != config.OrderNone && len(to.Members) > 0, "It always goes to the same member, and waits while that one is down."),
		when(to.Guarantee == config.ExactlyOnce, "Each round of sends waits for a sync of the store."),
		when(to.Rate > 0, fmt.Sprintf("The rate is at most %g a second.", float32(to.Rate))),
		when(to.MaxInFlight > 0, fmt.Sprintf("No more than %d may await a confirm.", to.MaxInFlight)),
	}
}

func destinationFailure(route *config.Route, to *config.To) []string {
	return []string{
		when(to.Tries > 0 && to.Tries != route.Tries, "A message that is refused here is tried "+tries(to.Tries)+"."),
		when(to.RetryDelay > 0, fmt.Sprintf("A message waits %s before it is sent again.", brief(to.RetryDelay))),
		when(to.Template != nil, "A message that lacks a value for the address, or whose queue is missing, fails by itself."),
		when(to.MaxReliability != "", fmt.Sprintf("A message that is direct, or kept at a level above %s, fails here.", to.MaxReliability)),
	}
}

func timing(route *config.Route, to *config.To) []string {
	keeper := "the broker must keep it back, since there is no store. Only an AMQP broker that offers DELAYED_DELIVERY can; any other is refused."
	if isStored(route) {
		keeper = "the store keeps it back, unless the broker can."
	}
	return []string{
		when(to.Options.Delay > 0, fmt.Sprintf("A message is due %s after the route takes it: %s", brief(to.Options.Delay), keeper)),
		when(to.Options.TTL > 0, fmt.Sprintf("A message expires %s after the route takes it.", brief(to.Options.TTL))),
		when(to.Options.TTL > 0, byProtocol(to.Place, map[config.Protocol]string{config.NATS: "NATS delivers it even so; only a router that reads it acts on that."})),
	}
}

func destinationConditions(to *config.To) []string {
	const waits = " Its messages then wait in the store."
	isTopic := to.Address.Kind == message.Topic
	if to.Guarantee == config.ExactlyOnce {
		amqp := "exactly_once is refused, since the broker has no duplicate_window."
		if to.Broker.DuplicateWindow > 0 {
			amqp = "exactly_once is refused unless the broker is Artemis or Service Bus."
		}
		return []string{byProtocol(to.Place, map[config.Protocol]string{
			config.NATS:  "exactly_once is refused unless the subject is in a stream of NATS 2.11 or later." + waits,
			config.STOMP: "exactly_once is refused unless the broker is ActiveMQ Classic." + waits,
			config.AMQP:  amqp + waits,
		})}
	}
	nats := "The stream's own limits and sync interval decide how safe a confirmed message is."
	if isTopic {
		nats = "Unless a stream covers the topic, a confirm means only that the server has read the message."
	}
	return []string{
		when(isTopic && to.Broker.Protocol != config.HTTP, "A message that no subscriber takes counts as delivered."),
		byProtocol(to.Place, map[config.Protocol]string{
			config.NATS:  nats,
			config.STOMP: when(!isTopic, "On RabbitMQ, messages that are not persistent may go slowly; prefer an amqp URL for it."),
		}),
	}
}
