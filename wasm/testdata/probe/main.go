// Probe is the Go guest of the host's tests. A message's type says what it does,
// which is what the Rust guest does wherever both have that action.
package main

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"hash/fnv"
	weakrand "math/rand/v2"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/wasmrouter/wasmrouter/wasm/sdk"
)

type config struct {
	AtStart string   `json:"at_start"`
	Tags    []string `json:"tags"`
}

func init() { sdk.RegisterWithConfig(start) }
func main() {}

func start(c config) (sdk.Filter, error) {
	if c.AtStart != "" {
		if err := actions[c.AtStart](sdk.NewMessage("")); err != nil {
			return nil, err
		}
	}
	actions["config"] = always(func(m *sdk.Message) { m.SetID(strings.Join(c.Tags, "+")) })
	return func(m *sdk.Message) error {
		if typ := m.Type(); typ != "" {
			return actions[typ](m)
		}
		return nil
	}, nil
}

var (
	calls int
	hoard [][]byte
)

func always(action func(*sdk.Message)) sdk.Filter {
	return func(m *sdk.Message) error {
		action(m)
		return nil
	}
}

func forever(action func(*sdk.Message)) sdk.Filter {
	return func(m *sdk.Message) error {
		for {
			action(m)
		}
	}
}

func recurse(depth int) int {
	if depth == 0 {
		return 0
	}
	return recurse(depth-1) + 1
}

var actions = map[string]sdk.Filter{
	"drop":    always((*sdk.Message).Drop),
	"fail":    func(*sdk.Message) error { return errors.New("no\nthanks") },
	"same":    always(func(m *sdk.Message) { copyMessage(m, m) }),
	"id":      always(func(m *sdk.Message) { m.SetID("new") }),
	"unit":    always(func(m *sdk.Message) { m.SetUnit("u1") }),
	"choose":  always(func(m *sdk.Message) { m.SetDestinations(append(m.Destinations(), "b")...) }),
	"calls":   always(func(m *sdk.Message) { calls++; m.SetID(strconv.Itoa(calls)) }),
	"upper":   always(func(m *sdk.Message) { m.SetBody(bytes.ToUpper(m.Body())) }),
	"size":    always(func(m *sdk.Message) { m.SetID(strconv.Itoa(m.BodySize())) }),
	"rewrite": always(rewrite),
	"read":    always(readValues),
	"path":    follow,
	"print":   always(func(*sdk.Message) { fmt.Println("printed") }),
	"tally": always(func(m *sdk.Message) {
		for range 40 {
			tally, _ := m.Property("tally").Int()
			m.SetProperty("tally", sdk.Long(tally+1))
		}
		m.DeleteProperty("long")
		m.SetID(m.Property("long").String() + m.Annotation("tally").String())
	}),
	"split": always(func(m *sdk.Message) {
		m.SetProperty("shared", sdk.Bool(true))
		for i, line := range bytes.Fields(m.Body()) {
			m.AddPart(line).SetProperty("index", sdk.Long(int64(i)))
		}
	}),
	"json": func(m *sdk.Message) error {
		value, err := m.JSON("a.b")
		if err != nil {
			return err
		}
		return errors.Join(m.SetJSON("copy.of", value), m.DeleteJSON("a"), m.SetJSON("name", sdk.Quote("x\"y")))
	},
	"decode": func(m *sdk.Message) error {
		var doc []map[string]any
		if err := json.Unmarshal(m.Body(), &doc); err != nil {
			return err
		}
		body, err := json.Marshal(doc)
		m.SetBody(body)
		return err
	},
	"hash": always(func(m *sdk.Message) {
		hash := fnv.New64a()
		hash.Write(m.Body())
		m.SetID(strconv.FormatUint(hash.Sum64(), 16))
	}),
	"report": always(func(*sdk.Message) {
		sdk.Logf(sdk.Warn, "seen %d", 1)
		sdk.Count("seen", 2)
	}),
	"world": always(func(m *sdk.Message) {
		time.Sleep(2 * time.Millisecond)
		_, fileErr := os.ReadDir("/")
		m.SetTimestamp(time.Now())
		m.SetID(rand.Text())
		m.SetCorrelationID(strconv.FormatUint(weakrand.Uint64(), 16))
		m.SetProperty("files", sdk.Bool(fileErr == nil))
		m.SetProperty("environment", sdk.Long(int64(len(os.Environ())+len(os.Args))))
	}),
	"panic": always(func(*sdk.Message) { calls += 100; panic("out of cheese") }),
	"noisy panic": always(func(*sdk.Message) {
		fmt.Println(strings.Repeat("x", 10_000))
		panic("out of cheese")
	}),
	"exit":      always(func(*sdk.Message) { os.Exit(3) }),
	"deadlock":  always(func(*sdk.Message) { select {} }),
	"nest":      always(func(*sdk.Message) { recurse(10_000) }),
	"recurse":   always(func(*sdk.Message) { recurse(-1) }),
	"sleep":     always(func(*sdk.Message) { time.Sleep(time.Hour) }),
	"doze":      forever(func(*sdk.Message) { time.Sleep(time.Microsecond) }),
	"spin":      forever(func(*sdk.Message) {}),
	"hoard":     forever(func(*sdk.Message) { hoard = append(hoard, make([]byte, 1<<20)) }),
	"scan":      forever(func(m *sdk.Message) { m.JSON("missing") }),
	"log flood": forever(func(*sdk.Message) { sdk.Logf(sdk.Info, "%9999d", 1) }),
	"count flood": always(func(*sdk.Message) {
		sdk.Count("bad name", 1)
		for i := range 1000 {
			sdk.Count("n"+strconv.Itoa(i), 1)
		}
	}),
	"inflate": func(m *sdk.Message) error { return m.ReplaceJSON("*", sdk.Quote(strings.Repeat("x", 100_000))) },
}

// rewrite makes a message of its own from what the SDK reads, so that only what
// survives both directions is right.
func rewrite(m *sdk.Message) {
	saved := sdk.NewMessage("")
	copyMessage(saved, m)
	blank := m.AddPart(nil)
	copyMessage(blank, sdk.NewMessage(""))
	for _, name := range m.PropertyNames() {
		blank.DeleteProperty(name)
	}
	for _, name := range m.AnnotationNames() {
		blank.DeleteAnnotation(name)
	}
	restored := blank.AddPart(nil)
	copyMessage(restored, saved)
	restored.SetUnit(m.Unit())
	blank.AddPart(nil).SetGroupSeq(uint32(m.Redeliveries()))
}

func copyMessage(to, from *sdk.Message) {
	to.SetID(from.ID())
	to.SetCorrelationID(from.CorrelationID())
	to.SetType(from.Type())
	to.SetReplyTo(from.ReplyTo())
	to.SetUserID(from.UserID())
	to.SetContentType(from.ContentType())
	to.SetContentEncoding(from.ContentEncoding())
	to.SetGroupSeq(from.GroupSeq())
	to.SetPriority(from.Priority())
	to.SetPersistent(from.Persistent())
	to.SetTimestamp(from.Timestamp())
	to.SetExpiration(from.Expiration())
	to.SetDeliveryTime(from.DeliveryTime())
	to.SetKind(from.Kind())
	to.SetBody(from.Body())
	for _, name := range from.PropertyNames() {
		to.SetProperty(name, from.Property(name))
	}
	for _, name := range from.AnnotationNames() {
		to.SetAnnotation(name, from.Annotation(name))
	}
}

func readValues(m *sdk.Message) {
	value := m.Property("value")
	m.DeleteProperty("value")
	m.SetProperty("text", sdk.String(value.String()))
	if number, ok := value.Int(); ok {
		m.SetProperty("int", sdk.Long(number))
	}
	if number, ok := value.Float(); ok {
		m.SetProperty("float", sdk.Double(number))
	}
	if truth, ok := value.Bool(); ok {
		m.SetProperty("bool", sdk.Bool(truth))
	}
}

func follow(m *sdk.Message) error {
	path := m.CorrelationID()
	switch m.ID() {
	case "set":
		return m.SetJSON(path, "[7]")
	case "replace":
		return m.ReplaceJSON(path, "[7]")
	case "delete":
		return m.DeleteJSON(path)
	case "mask":
		return m.RedactJSON(path, "[7]")
	case "remove":
		return m.RedactJSON(path, "")
	}
	found, err := m.JSON(path)
	m.SetBody([]byte(found.Text()))
	return err
}
