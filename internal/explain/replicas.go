package explain

import (
	"cmp"
	"fmt"

	"github.com/wasmrouter/wasmrouter/config"
	"github.com/wasmrouter/wasmrouter/store/jetstream"
)

func isShared(route *config.Route) bool { return route.Partitions > 0 }

// replicas says what a second router with the same route does.
func replicas(route *config.Route, store *config.Store) []string {
	if isShared(route) {
		return []string{
			fmt.Sprintf("Routers with this route and the store %q share its backlog. A lease in JetStream lets one read the source%s.",
				store.Name, when(route.Partitions == 1, " and send, and the others stand by")),
			fmt.Sprintf("Another takes over at once when that one stops, or within about %s if it dies, and finishes its backlog first.",
				brief(cmp.Or(store.Lease, jetstream.DefaultLease))),
			"The store refuses every write of a replica that has been replaced.",
			when(route.Order != config.OrderNone && !route.From.Shared, byProtocol(route.From.Place, map[config.Protocol]string{
				config.AMQP:  "On a broker other than RabbitMQ" + unfenced,
				config.STOMP: "On a broker other than ActiveMQ Classic or RabbitMQ" + unfenced,
			})),
			"A route of this name with another source or other destinations is no replica: it waits, and says so.",
		}
	}
	sentence, standsBy := standby(route.From)
	return []string{sentence, when(standsBy && isStored(route),
		"Each has a store of its own, so a dead one's backlog waits until it is back"+
			when(route.Order != config.OrderNone, ", and the one that takes over overtakes that backlog, which breaks a unit's order")+
			when(route.Guarantee == config.ExactlyOnce, ". Neither knows the IDs that the other has taken")+
			`. With store { broker = "NAME" } they would share it.`)}
}

const unfenced = " the source has no lock, so the new reader can get newer messages before the broker gives back those that a dead one held."

// standby says what the source offers to keep a second router waiting.
func standby(from config.From) (sentence string, standsBy bool) {
	const (
		takesOver = "It takes over when the broker sees that the first has gone."
		nothing   = "the source offers nothing: two routers share out the messages, with no order between them."
		refused   = "Elsewhere it waits only if the broker refuses the subscription a second reader."
	)
	protocol := from.Broker.Protocol
	switch {
	case from.Broker.Listen:
		return "The source offers nothing: a second router needs an address of its own, and has only the messages that are sent there.", false
	case from.Shared:
		return "A second router shares out the subscription's messages with this one.", false
	case protocol == config.NATS:
		return list(" ", "A second router stands by while this one answers for the route's durable consumer. Then it claims that, and starts with what was not acknowledged.",
			when(from.Consumer+from.Subscription == "", "One with only other destinations reads the stream for itself, which a work queue refuses."),
			when(isPlainTopic(from), "Where no stream covers the topic, the source offers nothing: both get every message.")), true
	case isPlainTopic(from):
		return "The source offers nothing: a second router gets every message too, so each is forwarded twice.", false
	}
	lock := "On RabbitMQ a second router stands by, since this one holds an exclusive queue as a lock, if it may declare wasmrouter.lock.*."
	if protocol == config.STOMP {
		lock = "A second router stands by, since this one holds a lock: a client ID on ActiveMQ Classic, or on RabbitMQ an exclusive queue, if it may declare wasmrouter.lock.*."
	}
	if from.Subscription != "" {
		return list(" ", lock, takesOver, refused), true
	}
	return list(" ", lock, takesOver, "Elsewhere", nothing), true
}

func partitions(route *config.Route) []string {
	if route.Partitions < 2 {
		return nil
	}
	return []string{
		fmt.Sprintf("Up to %d replicas send at once, each its share of the partitions. Only one reads the source and runs the route's filters.", route.Partitions),
		when(route.Order != config.OrderNone, "A unit stays in one partition, and so do all messages with no unit. A partition moves with its backlog, so the order holds."),
		"Once every replica asks for a new count, the route takes nothing until its backlog is sent, and then changes.",
	}
}
