package config_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/wasmrouter/wasmrouter/config"
)

func shared(inRoute, inStore string) string {
	return route(inRoute) + "store {\nbroker = \"a\"\n" + inStore + "\n}\n"
}

func TestWhatReplicasCannotShareIsRefused(t *testing.T) {
	const web, own = `broker "own" { listen = "http://127.0.0.1:1" }`, "broker \"own\" {\nlisten = \"nats://127.0.0.1:1\"\ndir = \"d\"\n}"
	for text, want := range map[string]string{
		shared("", `dir = "d"`):                                            `Both dir and broker`,
		shared("", `min_free = "1GiB"`):                                    `guards a local disk`,
		shared("", `name = "a.b"`):                                         `names of streams`,
		shared("", `replicas = 0`):                                         `from 1 to 5`,
		shared("", `lease = "10ms"`):                                       `from 1s to 10m`,
		shared("partitions = 257", ""):                                     `from 1 to 256`,
		shared("partitions = 2\norder = \"total\"", ""):                    `cannot be divided`,
		shared("partitions = 2\nreliability = \"direct\"", ""):             `stores nothing`,
		shared(`to "own" { queue = "q" }`, "") + web:                       `whichever replica`,
		shared(`dead_letter "own" { queue = "q" }`, "") + own:              `whichever replica`,
		strings.Replace(shared("", ""), `from "a"`, `from "own"`, 1) + web: `messages of its own`,
		route("partitions = 2"):                                            `store { broker = "NAME" }`,
		route("partitions = 2") + `store { dir = "d" }`:                    `store { broker = "NAME" }`,
		route("") + "store {\ndir = \"d\"\nlease = \"5s\"\n}":              `replicas share`,
		route("") + `store { broker = "b" }`:                               `is not NATS`,
		route("partitions = 2") + `store { broker = "aa" }`:                `There is no broker "aa"`,
		route("") + "store { broker = \"own\" }\n" + own:                   `would end with it`,
	} {
		problems := problemsOf(t, text)
		if report := problems.Error(); !strings.Contains(report, want) || len(problems) != 1 {
			t.Errorf("want one problem with %q for\n%s\ngot: %s", want, text, report)
		}
	}
}

func TestARouteChangesWithTheConnectionToItsStore(t *testing.T) {
	digests := func(text string) (store, route config.Digest) {
		loaded := mustLoad(t, "router.hcl", text+`broker "c" { url = "nats://c.example" }`)
		return loaded.Store.Digest, loaded.Routes[0].Digest
	}
	store, route := digests(shared("", ""))
	for text, changesStore := range map[string]bool{
		shared("", `name = "other"`):                         true,
		shared("", `lease = "5s"`):                           true,
		shared("", `replicas = 5`):                           true,
		strings.Replace(shared("", ""), `= "a"`, `= "c"`, 1): true,
		shared("", `max_size = "1GiB"`):                      false,
		shared("partitions = 2", ""):                         false,
	} {
		if newStore, newRoute := digests(text); newRoute == route || (newStore != store) != changesStore {
			t.Errorf("the store changed: %t, and the route: %t, with\n%s", newStore != store, newRoute != route, text)
		}
	}
}

func TestLocationsTellWhetherTwoRoutersMeanOnePlace(t *testing.T) {
	locations := func(storeURL, destinationURL, host string) (from, to []string) {
		loaded := mustLoad(t, "router.hcl", strings.NewReplacer(`"nats://a.example"`, storeURL, `"amqp://b.example"`, destinationURL).Replace(shared("", "")))
		route := loaded.Routes[0]
		return loaded.Store.Locations(route.From.Place, host), loaded.Store.Locations(route.To[0].Place, host)
	}
	for _, c := range []struct {
		first, second, secondHost string
		same                      bool
	}{
		{`"amqp://x"`, `"amqp://x"`, "two", true},
		{`"amqp://x"`, `["amqp://y", "amqp://x"]`, "two", true},
		{`"amqp://x"`, `"amqp://y"`, "one", false},
		{`"amqp://localhost"`, `"amqp://localhost"`, "one", true},
		{`"amqp://localhost"`, `"amqp://localhost"`, "two", false},
	} {
		from, to := locations(`"nats://n1"`, c.first, "one")
		otherFrom, otherTo := locations(`"nats://n2"`, c.second, c.secondHost)
		if same := slices.ContainsFunc(to, func(location string) bool { return slices.Contains(otherTo, location) }); same != c.same {
			t.Errorf("%q and %q", to, otherTo)
		}
		if !slices.Equal(from, otherFrom) {
			t.Errorf("the store's own broker is both %q and %q", from, otherFrom)
		}
	}
}
