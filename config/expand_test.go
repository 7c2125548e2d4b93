package config_test

import (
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
