package wasm

import (
	"fmt"
	"strings"
	"testing"

	"github.com/wasmrouter/wasmrouter/message"
	"github.com/wasmrouter/wasmrouter/wasm/sdk/abi"
)

// The host and the SDK share their constants, so both could drift and still
// agree. Modules that are already built hold them to these bytes.
func TestBytesOfVersion1(t *testing.T) {
	m := &message.Message{
		ID: "a", CorrelationID: "b", Type: "c", ReplyTo: message.Address{Name: "d"}, GroupID: "e", UserID: "f", ContentType: "g", ContentEncoding: "h",
		GroupSeq: 1, Priority: message.PriorityOf(2), NonPersistent: true, Timestamp: 3, Expiration: 4, DeliveryTime: 5, Redeliveries: 6,
		Kind: message.Single, Body: make([]byte, 9), Marks: message.Marks{Destinations: []string{"i"}},
		Properties:  message.Properties{{Name: "j", Value: message.IntValue(-2)}},
		Annotations: message.Properties{{Name: "k", Value: message.ListValue()}},
	}
	want := strings.Join(strings.Fields(`
		18 08000000 0900000000000000   16 08000000 0700000000000000
		01 01000000 61   02 01000000 62   03 01000000 63   04 01000000 64
		05 01000000 65   06 01000000 66   07 01000000 67   08 01000000 68
		10 08000000 0100000000000000   11 08000000 0200000000000000   12 08000000 0100000000000000
		13 08000000 0300000000000000   14 08000000 0400000000000000   15 08000000 0500000000000000
		17 08000000 0600000000000000
		22 05000000 01000000 69
		20 0e000000 01000000 6a 04 feffffffffffffff
		21 08000000 01000000 6b 12 5b5d
		30 00000000   31 00000000   32 00000000   33 00000000`), "")
	records := appendMessage(nil, m)
	for _, tag := range []abi.Tag{abi.Body, abi.Emit, abi.Drop, abi.Fail} {
		records = abi.AppendHead(records, tag, 0)
	}
	if got := fmt.Sprintf("%x", records); got != want {
		t.Fatalf("got  %s\nwant %s", got, want)
	}
}
