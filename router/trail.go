package router

import (
	"crypto/rand"
	"fmt"
	"hash/crc32"
	"strings"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/message"
)

// TrailProperty lists the topics that a message has been on, so that it is not
// sent to one of them again:
//
//	SEAL:MARK:MARK...
//
// A mark is a digest of a broker and a topic. The seal is a checksum of the body
// and the correlation ID. Applications copy properties onto new messages, so a
// trail counts only while its seal matches. Inside the router the seal is left
// empty, since filters and compression may yet change the body.
const TrailProperty = "router_trail"

const (
	markLength = len(":0123456789abcdef")
	// mostMarks bounds a trail. The oldest marks give way.
	mostMarks = 128
)

// thisProcess makes the names that a config gives its brokers mean something
// here alone. Another router may call another broker the same.
var thisProcess = rand.Text()

// site is a broker as a trail knows it. Its ID lets routers agree on it. Its name
// ends a loop on the next lap at the latest, where the ID is missing or has changed.
type site struct {
	name, id string
	// sharedLog stands for a route with replicas, whose next lap may be in another process.
	sharedLog string
}

func markOf(names ...string) string { return ":" + bridge.KeyOf(names...).String()[:markLength-1] }

func (s site) marks(topic string) (marks []string) {
	if s.name != "" {
		marks = append(marks, markOf(thisProcess, s.name, topic))
	}
	for _, id := range []string{s.id, s.sharedLog} {
		if id != "" {
			marks = append(marks, markOf(id, topic))
		}
	}
	return marks
}

// hasPassed reports whether a replica of this route has taken the message from this topic before.
func (s site) hasPassed(m *message.Message) bool {
	if s.sharedLog == "" || m.Destination.Kind != message.Topic {
		return false
	}
	sealed := textOf(m, TrailProperty)
	return strings.Contains(sealed, markOf(s.sharedLog, m.Destination.Name)) && strings.HasPrefix(sealed, sealOf(m))
}

// arrived returns m with its trail checked and unsealed, and its topic added.
func (s site) arrived(m *message.Message) *message.Message {
	sealed := textOf(m, TrailProperty)
	if sealed == "" && m.Destination.Kind != message.Topic {
		return m
	}
	trail := ""
	if sealed != "" {
		if marks, holds := strings.CutPrefix(sealed, sealOf(m)); holds && len(marks)%markLength == 0 {
			trail = marks
		}
	}
	if m.Destination.Kind == message.Topic {
		trail += strings.Join(s.marks(m.Destination.Name), "")
	}
	return withTrail(m, trail[max(len(trail)-mostMarks*markLength, 0):])
}

// hasSeen reports whether an unsealed message has been on the address.
func (s site) hasSeen(m *message.Message, address message.Address) bool {
	if address.Kind != message.Topic {
		return false
	}
	trail := textOf(m, TrailProperty)
	if trail == "" {
		return false
	}
	for _, mark := range s.marks(address.Name) {
		if strings.Contains(trail, mark) {
			return true
		}
	}
	return false
}

// sealTrail returns an unsealed message as it is to be sent.
func sealTrail(m *message.Message) *message.Message {
	if trail := textOf(m, TrailProperty); trail != "" {
		return withTrail(m, sealOf(m)+trail)
	}
	return m
}

func sealOf(m *message.Message) string {
	return fmt.Sprintf("%08x", crc32.Update(crc32.ChecksumIEEE(m.Body), crc32.IEEETable, []byte(m.CorrelationID)))
}

func withTrail(m *message.Message, trail string) *message.Message {
	m = m.Clone()
	if trail == "" {
		m.Properties.Delete(TrailProperty)
	} else {
		m.Properties.Set(TrailProperty, message.StringValue(trail))
	}
	return m
}

// withJourneyOf keeps filters from changing where a message has been.
func withJourneyOf(original, part *message.Message) *message.Message {
	if trail := textOf(original, TrailProperty); trail != textOf(part, TrailProperty) || part.Destination != original.Destination {
		part = withTrail(part, trail)
		part.Destination = original.Destination
	}
	return part
}
