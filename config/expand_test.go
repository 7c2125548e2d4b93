package config_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/wasmrouter/wasmrouter/config"
	"github.com/wasmrouter/wasmrouter/message"
)

func routeNames(loaded *config.Config) (names string) {
	for _, route := range loaded.Routes {
		names += route.Name + " "
	}
	return strings.TrimSpace(names)
}

func TestVariablesAndForEach(t *testing.T) {
	t.Setenv("ROUTER_VAR_shop", "berlin")
	loaded, err := config.Load("examples/fleet.hcl", `queues=["a", "b"]`)
	if err != nil {
		t.Fatal(err)
	}
	second, prices := loaded.Routes[1], loaded.Routes[2]
	if names := routeNames(loaded); names != "up/a up/b prices" || second.From.Address.Name != "b" || prices.From.Subscription != "berlin-prices" {
		t.Errorf("the routes are %s, the second reads %v, and the subscription is %q", names, second.From.Address, prices.From.Subscription)
	}
	if to := second.To; to[0].Name != "east/b.${message.properties.region}" || to[1].Name != "audit" || len(to[1].Members) != 2 || len(to[0].Broker.Fallbacks) != 1 {
		t.Errorf("the destinations are %+v and %+v", to[0], to[1])
	}
	for _, bad := range []string{"shpo=x", "hunter2", "queues=[a"} {
		if _, err := config.Load("examples/fleet.hcl", bad); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("--var %s: %v", bad, err)
		}
	}
}

func TestAProblemInAForEachIsReportedOnce(t *testing.T) {
	report := problemsOf(t, brokers+`route "r" {
  for_each = range(200)
  from "a" { queue = "in${each.key}" }
  to "b" { qeue = "out" }
}`).Error()
	if !strings.Contains(report, "the config has a problem") {
		t.Errorf("%.500s", report)
	}
}

func TestDistributedQueueIsReadAtEveryMember(t *testing.T) {
	loaded := mustLoad(t, "router.hcl", brokers+`
destination "all" {
  broker = ["a", "b"]
  queue  = "in"
}
route "r" {
  from "all" {}
  to "b" { queue = "out" }
}`)
	if names := routeNames(loaded); names != "r/a/in r/b/in" || loaded.Routes[1].From.Broker.Name != "b" {
		t.Errorf("the routes are %s", names)
	}
}

func TestTemplateValuesStayInTheirSegment(t *testing.T) {
	template := mustLoad(t, "router.hcl", brokers+`route "r" {
  from "a" { topic = "t.>" }
  to "b" { topic = "${upper("copy")}.${source.address}.${message.properties["the-region"]}" }
}`).Routes[0].To[0].Template
	addressFor := func(region string) (string, error) {
		m := &message.Message{Destination: message.Address{Kind: message.Topic, Name: "t.x.y"}}
		m.Properties.Set("the-region", message.StringValue(region))
		address, err := template.Address(m)
		return address.String(), err
	}
	if got, err := addressFor("Zürich-1"); got != "topic://COPY.t.x.y.Zürich-1" || err != nil {
		t.Errorf("got %s, %v", got, err)
	}
	for _, region := range []string{"", "a.b", "*", ">", "#", "a/b", "a,b", "a b", "a\n", "a?x", "a%2e", "a::b", "$JS", "\xff", strings.Repeat("a", 300)} {
		if got, err := addressFor(region); err == nil {
			t.Errorf("%q made %s", region, got)
		}
	}
}

func TestEndlessLoopsAreRefused(t *testing.T) {
	for _, blocks := range []string{
		`from "a" { queue = "o.*" }` + "\n" + `to "a" { queue = "o.${message.type}" }`,
		`from "a" { queue = "o.>" }` + "\n" + `to "a" { queue = source.address }`,
		`from "a" { queue = "o.>" }` + "\n" + `to "a" { topic = "o.seen" }`,
		`from "a" { topic = "o.>" }` + "\n" + `to "b" { queue = "q" }` + "\n" + `dead_letter "a" { topic = "o.dead" }`,
		`from "a" { queue = "q" }` + "\n" + `to "all" {}`,
	} {
		all := "destination \"all\" {\nbroker = [\"b\", \"a\"]\nqueue = \"q\"\n}\n"
		if report := problemsOf(t, brokers+all+"route \"r\" {\n"+blocks+"\n}").Error(); !strings.Contains(report, "for ever") {
			t.Errorf("%s\n%s", blocks, report)
		}
	}
}

func TestDigestsChangeOnlyWithWhatARouteDependsOn(t *testing.T) {
	digests := func(text, secret, module string) (config.Digest, config.Digest) {
		loaded := mustLoad(t, "router.hcl", text, "secret", secret, "f.wasm", module)
		return loaded.Routes[0].Digest, loaded.Routes[0].Filters[0].Digest
	}
	text := strings.Replace(route(`filter "f" { module = "f.wasm" }`), `{ url = "amqp://b.example" }`, "{\nurl = \"amqp://b.example\"\npassword = file(\"secret\")\n}", 1)
	route, filter := digests(text, "1", "1")
	for _, edit := range []struct {
		text, secret, module string
		newRoute, newFilter  bool
	}{
		{"# A comment.\n" + text + `broker "unused" { url = "nats://c" }`, "1\n", "1", false, false},
		{text, "2", "1", true, false},
		{text, "1", "2", true, true},
		{strings.Replace(text, `"out"`, `"other"`, 1), "1", "1", true, false},
		{text + `store { dir = "d" }`, "1", "1", true, false},
	} {
		if r, f := digests(edit.text, edit.secret, edit.module); (r != route) != edit.newRoute || (f != filter) != edit.newFilter {
			t.Errorf("%+v: the route changed: %v, the filter: %v", edit, r != route, f != filter)
		}
	}
}

func TestWildcardsThatKeepTheirAddressLoopOnlyIfTheyOverlap(t *testing.T) {
	twoWay := func(there, back string) string {
		const form = "route %q {\nfrom %[1]q { queue = %q }\nto %q { queue = \"${source.address}\" }\n}\n"
		return brokers + `broker "c" { url = "nats://c.example" }` + "\n" + fmt.Sprintf(form, "a", there, "c") + fmt.Sprintf(form, "c", back, "a")
	}
	mustLoad(t, "router.hcl", twoWay("orders.>", "replies.>"))
	for _, back := range []string{"orders.>", "orders.eu.>", "*.eu"} {
		if report := problemsOf(t, twoWay("orders.>", back)).Error(); !strings.Contains(report, "cycle") {
			t.Errorf("for %s: %s", back, report)
		}
	}
}
