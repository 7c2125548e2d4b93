package main

import (
	"math/rand/v2"
	"strconv"

	"github.com/wasmrouter/wasmrouter/message"
)

// workload is a backlog of JSON orders, dealt out to units in turn.
type workload struct {
	messages, size, units int
	// held is how many messages come first that no destination takes, each in a unit of its own.
	held int
	// total says that order must hold between units too.
	total bool
	// transformed says that only the orders from the EU must arrive, which is three in
	// four, with their secrets hidden and compressed with zstd.
	transformed bool

	// skewed gives every second message to one more unit, and noisy fills bodies with random bytes.
	skewed, noisy bool
	properties    int
	// routes, if set, deals the units out to so many subjects with a route each. copies, if
	// set, is how many subjects each message goes to. Both are for streams.
	routes, copies int
}

const (
	// The keys are sorted, so that a contender that parses and rewrites a body leaves the same bytes.
	bodyStart, bodyMiddle, bodyEnd = `{"id":"`, `","note":"`, `","secret":"`
	idDigits                       = 10
	secret, hiddenSecret           = "4000123456", "[redacted]"
	regionProperty, propertyPrefix = "region", "property"
)

// prose is what the notes are cut from, so that making a body costs only a copy.
var prose = func() (text []byte) {
	random := rand.New(rand.NewPCG(1, 0))
	for len(text) < 1<<18 {
		text = strconv.AppendInt(append(text, "item "...), random.Int64N(1000), 10)
	}
	return text
}()

var noise = func() []byte {
	random := make([]byte, 1<<18)
	_, _ = rand.NewChaCha8([32]byte{}).Read(random) // never fails
	return random
}()

func (w workload) appendBody(body []byte, n int, secret string) []byte {
	filling := prose
	if w.noisy {
		filling = noise
	}
	id := strconv.Itoa(n)
	body = append(append(append(append(body, bodyStart...), "0000000000"[len(id):]...), id...), bodyMiddle...)
	left := w.size - len(bodyStart+bodyMiddle+bodyEnd+`"}`) - idDigits - len(secret)
	for at := n * 7919 % len(filling); left > 0; at = 0 {
		part := filling[at:min(at+left, len(filling))]
		body, left = append(body, part...), left-len(part)
	}
	return append(append(append(body, bodyEnd...), secret...), `"}`...)
}

// turn returns the number of message n's unit, and how far apart that unit's messages are.
func (w workload) turn(n int) (unit, apart int) {
	switch {
	case !w.skewed:
		return n % w.units, w.units
	case n%2 == 0:
		return w.units, 2
	}
	return n / 2 % w.units, 2 * w.units
}

func (w workload) unit(n int) string {
	unit, _ := w.turn(n)
	return "unit-" + strconv.Itoa(unit)
}

// subject is where in a stream message n begins.
func (w workload) subject(stream string, n int) string {
	if w.routes == 0 {
		return stream
	}
	unit, _ := w.turn(n)
	return stream + "." + strconv.Itoa(unit%w.routes)
}

// wanted reports whether message n must arrive.
func (w workload) wanted(n int) bool { return !w.transformed || n%4 != 1 }

// arrivals is how many messages must arrive.
func (w workload) arrivals() int {
	if w.transformed {
		return w.messages - (w.messages+2)/4
	}
	return w.messages * max(w.copies, 1)
}

// nth is the message at a place in the source, counting the held ones.
func (w workload) nth(place int) *message.Message {
	if place < w.held {
		return &message.Message{Type: "unwanted", GroupID: "held-" + strconv.Itoa(place), Body: w.appendBody(make([]byte, 0, w.size), place, secret)}
	}
	n := place - w.held
	m := &message.Message{GroupID: w.unit(n), Body: w.appendBody(make([]byte, 0, w.size), n, secret)}
	for i := range w.properties {
		m.Properties = append(m.Properties, message.Property{Name: propertyPrefix + strconv.Itoa(i), Value: message.StringValue("value-" + strconv.Itoa(n+i))})
	}
	if w.transformed {
		region := "US"
		if w.wanted(n) {
			region = "EU"
		}
		m.Properties = message.Properties{{Name: regionProperty, Value: message.StringValue(region)}}
	}
	return m
}
