// Package soak is the traffic of the soak test, and its checker.
//
// It judges the router, so it shares no code with it: it reaches the brokers
// through their own client libraries, and works out by itself what must arrive.
package soak

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"math/rand/v2"
	"strconv"
	"strings"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
)

// Units is how many customers a flow has. Its orders are dealt out to them in turn.
const Units = 25

// order is what the checker sees of a message, on any broker.
type order struct {
	id, correlationID, contentType string
	// customer and note are properties.
	customer, note string
	body           []byte
}

const (
	cardNumber = "4111-1111-1111-1111"
	redacted   = "[redacted]"
)

var words = strings.Fields(`bolt nut washer hinge écrou Schraube ネジ \"spare\" 12mm`)

// nthOrder depends on nothing else, so no sent message need be kept.
func nthOrder(flow string, n int, card string) order {
	o := order{
		id: fmt.Sprintf("%s-%d", flow, n), correlationID: fmt.Sprintf("basket-%d", n), contentType: "application/json",
		customer: fmt.Sprintf("c%d", n%Units), note: fmt.Sprintf("café: order %d", n),
	}
	random := rand.New(rand.NewPCG(uint64(n), 0))
	size := random.IntN(2 << 10)
	switch {
	case n%2000 == 999:
		size = 300 << 10
	case n%50 == 7:
		size = 20 << 10
	}
	o.body = fmt.Appendf(nil, `{"id":%q,"customer":%q,"card":%q,"items":"`, o.id, o.customer, card)
	for size += len(o.body); len(o.body) < size; {
		o.body = append(append(o.body, words[random.IntN(len(words))]...), ' ')
	}
	o.body = append(o.body, `"}`...)
	return o
}

// number is the n of an order of that flow.
func (o order) number(flow string) (int, bool) {
	digits, ofFlow := strings.CutPrefix(o.id, flow+"-")
	n, err := strconv.Atoi(digits)
	return n, ofFlow && err == nil && n >= 0
}

// arrival is an order as a destination has it.
type arrival struct {
	order
	encoding string
	// copy tells apart the copies that a broker has of one order, so that its
	// redelivery to the checker is not blamed on the router. It may be empty.
	copy string
}

var zstdDecoder, _ = zstd.NewReader(nil)

func (a arrival) plainBody() ([]byte, error) {
	switch a.encoding {
	case "":
		return a.body, nil
	case "zstd":
		return zstdDecoder.DecodeAll(a.body, nil)
	case "s2":
		return io.ReadAll(s2.NewReader(bytes.NewReader(a.body)))
	case "gzip":
		reader, err := gzip.NewReader(bytes.NewReader(a.body))
		if err != nil {
			return nil, err
		}
		return io.ReadAll(reader)
	}
	return nil, fmt.Errorf("unknown encoding %q", a.encoding)
}
