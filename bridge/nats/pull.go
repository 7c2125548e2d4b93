package nats

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	// maxPullLife is also the longest that a dead connection's pull can linger.
	maxPullLife = 5 * time.Second
	// maxPullBytes stays well short of what makes a server drop a slow client.
	maxPullBytes    = 8 << 20
	maxPullMessages = 2048
)

// amount is a number of messages, and their bytes as the server counts them.
type amount struct{ messages, bytes int }

func (a amount) minus(b amount) amount { return amount{a.messages - b.messages, a.bytes - b.bytes} }
func (a amount) isSpent() bool         { return a.messages <= 0 || a.bytes <= 0 }

// pull is one request for messages. A delivery does not say which request it
// answers, so each has a subscription of its own, to be counted by.
type pull struct {
	subscription *nats.Subscription
	// reply is the subject of the open request, or empty if there is none.
	reply  string
	left   amount
	served bool
	sent   time.Time
}

// puller asks a consumer for messages, and checks that it sees every delivery
// that the consumer makes. It is not safe for concurrent use.
type puller struct {
	*consumer
	// Two pulls overlap, so that the server has one while the other is renewed.
	pulls [2]pull
	// arrivals has room for all that the pulls can bring, and is in the server's order.
	arrivals chan *nats.Msg
	share    amount
	pullLife time.Duration
	requests int
	// oversized says that the next message fits in no ordinary pull.
	oversized bool
	// lastDelivery is the consumer's own count of deliveries, repeats included.
	lastDelivery uint64
}

func newPuller(c *consumer, window amount, lastDelivery uint64) (*puller, error) {
	p := &puller{
		consumer: c, lastDelivery: lastDelivery, pullLife: min(c.endpoint.SilenceLimit()/3, maxPullLife),
		share: amount{min(window.messages/2+1, maxPullMessages), min(window.bytes/2+1, maxPullBytes)},
	}
	if c.shared {
		p.share.bytes = min(p.share.bytes, sharedPullBytes)
	}
	if limit := c.config.MaxRequestBatch; limit > 0 {
		p.share.messages = min(p.share.messages, limit)
	}
	const roomForStatuses = 16
	p.arrivals = make(chan *nats.Msg, len(p.pulls)*(p.share.messages+roomForStatuses))
	for i := range p.pulls {
		var err error
		if p.pulls[i].subscription, err = c.subscribeChan(c.core.NewInbox()+".*", p.arrivals); err != nil {
			return nil, err
		}
	}
	return p, nil
}

// request renews the pulls that have ended, so that all together ask for no more than room.
func (p *puller) request(room amount) error {
	open := 0
	for _, pull := range p.pulls {
		if pull.reply != "" {
			room, open = room.minus(pull.left), open+1
		}
	}
	for i := range p.pulls {
		pull := &p.pulls[i]
		if pull.reply != "" {
			continue
		}
		// While one pull is open, a second for a few messages is not worth its cost.
		if room.isSpent() || open > 0 && (p.oversized || room.messages < p.share.messages/4) {
			break
		}
		want := amount{min(room.messages, p.share.messages), min(room.bytes, p.share.bytes)}
		maxBytes := want.bytes
		if p.oversized {
			want, maxBytes = amount{1, room.bytes}, 0
		}
		p.requests++
		pull.reply = strings.TrimSuffix(pull.subscription.Subject, "*") + strconv.Itoa(p.requests)
		pull.left, pull.served, pull.sent = want, false, time.Now()
		body := fmt.Appendf(nil, `{"batch":%d,"max_bytes":%d,"expires":%d}`, want.messages, maxBytes, p.pullLife)
		if err := p.core.PublishRequest("$JS.API.CONSUMER.MSG.NEXT."+p.info.Config.Name+"."+p.name, pull.reply, body); err != nil {
			return p.explain(err)
		}
		room, open = room.minus(want), open+1
	}
	return nil
}

// delivery is a message with the numbers from its ack subject.
type delivery struct {
	*nats.Msg
	count, streamSequence uint64
}

// accept accounts for an arrival. For a status, the delivery has no Msg.
func (p *puller) accept(msg *nats.Msg) (delivery, error) {
	pull := &p.pulls[0]
	if msg.Sub != pull.subscription {
		pull = &p.pulls[1]
	}
	// A stored message may have a Status header too, but only it can be acknowledged.
	if msg.Reply == "" {
		return delivery{}, p.acceptStatus(pull, msg)
	}
	count, streamSequence, number, valid := parseAckSubject(msg.Reply)
	if !valid {
		return delivery{}, fmt.Errorf("%s sent a message with the reply subject %.100q", p.consumer, msg.Reply)
	}
	if number != p.lastDelivery+1 && !p.sharedByReaders {
		return delivery{}, fmt.Errorf("%s made delivery %d where %d was due: it was reset, or messages went to another reader",
			p.consumer, number, p.lastDelivery+1)
	}
	p.lastDelivery, p.oversized, pull.served = number, false, true
	if pull.left = pull.left.minus(amount{1, msg.Size()}); pull.left.isSpent() {
		pull.reply = ""
	}
	return delivery{msg, count, streamSequence}, nil
}

func (p *puller) acceptStatus(pull *pull, msg *nats.Msg) error {
	if msg.Subject != pull.reply {
		return nil // the end of a pull that we had counted out
	}
	// In a cluster the status passes deliveries that are being replicated. The pull is open until they have come.
	unsent, err := strconv.Atoi(msg.Header.Get("Nats-Pending-Messages"))
	if pull.left.messages -= unsent; err != nil || pull.left.isSpent() {
		pull.reply = ""
	}
	switch code, description := statusOf(msg); {
	case code == "408", description == "Batch Completed":
	case description == "Message Size Exceeds MaxBytes":
		p.oversized = p.oversized || !pull.served && pull.reply == ""
	case code == statusNoResponders:
		return fmt.Errorf("%s does not answer: it was deleted, or has no leader", p.consumer)
	default:
		return fmt.Errorf("%s ended a pull: %s %s", p.consumer, code, description)
	}
	return nil
}

// hasLostPull reports whether a pull should have ended long ago.
func (p *puller) hasLostPull() bool {
	for _, pull := range p.pulls {
		if pull.reply != "" && time.Since(pull.sent) > p.pullLife+p.endpoint.SilenceLimit() {
			return true
		}
	}
	return false
}

// parseAckSubject reads either form of the subject:
//
//	$JS.ACK.                  stream.consumer.COUNT.STREAM-SEQUENCE.NUMBER.time.pending
//	$JS.ACK.domain.account.   stream.consumer.COUNT.STREAM-SEQUENCE.NUMBER.time.pending[.more]
func parseAckSubject(subject string) (count, streamSequence, number uint64, valid bool) {
	const shortForm = 9
	skip := 4
	if strings.Count(subject, ".") >= shortForm {
		skip = 6
	}
	for range skip {
		_, subject, _ = strings.Cut(subject, ".")
	}
	var numbers [3]uint64
	for i := range numbers {
		var token string
		var err error
		token, subject, _ = strings.Cut(subject, ".")
		if numbers[i], err = strconv.ParseUint(token, 10, 64); err != nil {
			return 0, 0, 0, false
		}
	}
	return numbers[0], numbers[1], numbers[2], true
}
