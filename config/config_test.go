package config_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/wasmrouter/wasmrouter/config"
	"github.com/wasmrouter/wasmrouter/internal/terminal"
)

const brokers = `
broker "a" { url = "nats://a.example" }
broker "b" { url = "amqp://b.example" }
`

// route is a valid config, but for what is added to its route block.
func route(more string) string {
	return brokers + `route "r" {
  from "a" { queue = "in" }
  to "b" { queue = "out" }
` + more + "\n}\n"
}

// load writes files, given as name and content in turn, and loads their folder.
func load(t *testing.T, namesAndContents ...string) (*config.Config, error) {
	t.Helper()
	dir := t.TempDir()
	for i := 0; i < len(namesAndContents); i += 2 {
		if err := os.WriteFile(filepath.Join(dir, namesAndContents[i]), []byte(namesAndContents[i+1]), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return config.Load(dir)
}

func mustLoad(t *testing.T, namesAndContents ...string) *config.Config {
	t.Helper()
	loaded, err := load(t, namesAndContents...)
	if err != nil {
		t.Fatal(err)
	}
	return loaded
}

func problemsOf(t *testing.T, text string) config.Problems {
	t.Helper()
	_, err := load(t, "router.hcl", text)
	problems, ok := errors.AsType[config.Problems](err)
	if !ok {
		t.Fatalf("want problems, got %v, for\n%s", err, text)
	}
	return problems
}

func TestExample(t *testing.T) {
	t.Setenv("MQ_PASSWORD", "p@ss/word")
	loaded, err := config.Load("examples/bridge.hcl")
	if err != nil {
		t.Fatal(err)
	}
	legacy, orders := loaded.Brokers[0], loaded.Routes[0]
	if legacy.Protocol != config.STOMP || legacy.Password != "p@ss/word" || legacy.URL.Host != "mq.example:61613" {
		t.Errorf("the broker is %+v", legacy)
	}
	if to := orders.To[1]; to.Name != "cloud/orders.all" || *to.Compress != (config.Compress{Algorithm: "zstd", Above: 4096}) {
		t.Errorf("the second destination is %+v", to)
	}
	if filter := orders.Filters[0]; filter.Builtin != "jsonid" || string(filter.Config) != `{"path":"order.id"}` {
		t.Errorf("the filter is %+v", filter)
	}
	if orders.OrderBy != "customer" || orders.DeadLetter.Broker != legacy || loaded.Brokers[2].Streams[0].Replicas != 3 {
		t.Errorf("the route is %+v", orders)
	}
}

func TestEachMistakeIsOneProblemWithASuggestion(t *testing.T) {
	for text, want := range map[string]string{
		route(`order_bye = "x"`):            `Did you mean "order_by"?`,
		route(`colour = "red"`):             `Use one of: `,
		route(`filtre "f" {}`):              `Did you mean "filter"?`,
		route(`order = "totl"`):             `Did you mean "total"?`,
		route(`order = total`):              `Put the text in double quotes.`,
		route(`guarantee = "exactly_once"`): `store { dir = "data" }`,
		route(`reliability = "express"`):    `store { dir = "data" }`,
		route(`dedupe_window = "1h"`):       `Only guarantee = "exactly_once"`,
		route("guarantee = \"exactly_once\"\nnon_persistent = \"express\"") + `store { dir = "d" }`:   `needs "assured"`,
		route("to \"a\" {\nqueue = \"x\"\nguarantee = \"exactly_once\"\n}"):                           `on the route`,
		route("") + `admin { listen = "9797" }`:                                                       `host and port`,
		route("") + `store {}`:                                                                        `needs dir`,
		route(`drop_unless = "a == 1"`):                                                               `column 3`,
		route(`drop_unless = " "`):                                                                    `must not be empty`,
		route("to \"a\" {\nqueue = \"x\"\nwhen = \"a\"\notherwise = true\n}"):                         `Keep one`,
		route("filter \"f\" {\nmodule = \"router.hcl\"\nsha256 = \"00\"\n}"):                          `not the one that is pinned`,
		strings.Replace(route(""), `{ queue = "in" }`, "{\nqueue = \"in\"\nselector = \"a\"\n}", 1):   `has no selectors`,
		route("") + "test \"t\" {\ninput = [{}]\nexpect \"b/ot\" { messages = [] }\n}":                `Did you mean "b/out"?`,
		route(`order_by = var.nope`):                                                                  `no variable`,
		route(`for_each = 3`):                                                                         `a list of names`,
		route(`to "b" { queue = "x.${upper(message.type)}" }`):                                        `stand alone`,
		route(`to "b" { queue = "x.${message.id}" }`):                                                 `message.properties.NAME`,
		route(`to "b" { topic = "a.*" }`):                                                             `wildcard`,
		route("to \"a\" {\nqueue = \"x\"\npriority = 10\n}"):                                          `from 0 to 9`,
		route("to \"a\" {\nqueue = \"x\"\nttl = \"1s\"\ndelay = \"2s\"\n}"):                           `would expire`,
		route("") + `variable "v" {}`:                                                                 `--var v=`,
		route("") + `broker "c" { url = ["nats://x", "amqp://y"] }`:                                   `one protocol`,
		route("") + "broker \"c\" {\nurl = \"amqp://x\"\ntls {}\n}":                                   `amqps://`,
		route("") + "broker \"c\" {\nurl = \"amqps://x\"\ntls { ca = \"router.hcl\" }\n}":             `no certificate`,
		route("") + "destination \"a\" {\nbroker = \"b\"\nqueue = \"q\"\n}":                           `name of a broker`,
		strings.Replace(route(""), `from "a" { queue`, `from "b" { topic`, 1):                         `Add subscription`,
		strings.Replace(route(""), `queue = "in"`, `topic = "a.>.b"`, 1):                              `must come last`,
		route("") + `broker "c" { listen = "http://0.0.0.0:1" }`:                                      `set a token`,
		route("") + `broker "c" { listen = "https://127.0.0.1:1" }`:                                   `tls { cert, key }`,
		route("") + "broker \"c\" {\nurl = \"http://x\"\naccept_status = [302]\n}":                    `redirect`,
		route("") + "broker \"c\" {\nurl = \"http://x\"\nheaders = { a = \"b\\r\\nc: d\" }\n}":        `line break`,
		route("to \"a\" {\nqueue = \"x\"\nrate = \"5/week\"\n}"):                                      `messages a second`,
		route("") + `broker "c" { url = "failover:(tcp://x:61616)" }`:                                 `stomp://host:61613`,
		route("") + `broker "c" { url = "amqp://x?heartbeat=5" }`:                                     `no options`,
		route(`filter "f" { module = "." }`):                                                          `"filter.wasm"`,
		route(`tries = 0`):                                                                            `from 1 to 1000`,
		route(`tries = 1.5`):                                                                          `whole number`,
		route(`held_retry = 30`):                                                                      `with a unit`,
		route(`max_message_size = "1,5MB"`):                                                           `It must be a size`,
		route(`order_by = env("SURELY_NOT_SET")`):                                                     `SURELY_NOT_SET is not set`,
		route(`order_by = evn("X")`):                                                                  `Did you mean "env"?`,
		route(`dead_letter = "x"`):                                                                    `without the equals sign`,
		route(`dead_letter "a" { queue = "in" }`):                                                     `a queue of their own`,
		route(`from "a" { queue = "more" }`):                                                          `only one`,
		route(`to "bb" { queue = "x" }`):                                                              `There is no broker "bb"`,
		route(`to "b" { queue = "out" }`):                                                             `give one a name`,
		route(`to "b" { qeue = "x" }`):                                                                `Did you mean "queue"?`,
		route(`to "b" {}`):                                                                            `needs queue or topic or`,
		route(`to { queue = "x" }`):                                                                   `to "BROKER"`,
		route(`to "a" { queue = "x.>" }`):                                                             `wildcard`,
		route(`to "a" { queue = "x y" }`):                                                             `no spaces`,
		route(`to "b" { queue = "x\n" }`):                                                             `line break`,
		route(`to "a" { queue = "in" }`):                                                              `in -> route "r" -> in`,
		route(`filter "f" { module = "no.wasm" }`):                                                    `There is no file`,
		route("order = \"none\"\norder_by = \"c\""):                                                   `no units to name`,
		route("") + `broker "a" { url = "nats://x" }`:                                                 `defined twice`,
		route("") + `broker "c" { url = "ampq://x" }`:                                                 `Did you mean "amqp"?`,
		route("") + `broker "c" { url = "x:4222" }`:                                                   `must start with a scheme`,
		route("") + `broker "c" { url = "nats://x:99999" }`:                                           `at most 65535`,
		route("") + `broker "c" { listen = "nats://[::1]:1" }`:                                        `needs dir`,
		route("") + "broker \"c\" {\n listen = \"nats://0.0.0.0:1\"\n dir = \"d\"\n}":                 `Anyone on the network`,
		route("") + "route \"s\" {\n from \"b\" { queue = \"out\" }\n to \"a\" { queue = \"in\" }\n}": `in -> route "r" -> out -> route "s" -> in`,
		brokers:                              `needs a route`,
		"x = " + strings.Repeat("[", 100000): `nest 64 deep`,
	} {
		problems := problemsOf(t, text)
		if report := problems.Error(); len(problems) != 1 || !strings.Contains(report, want) {
			t.Errorf("want one problem with %q for\n%.400s\ngot: %s", want, text, report)
		}
	}
}

func TestTwoRoutesMayNotShareOutAQueue(t *testing.T) {
	reading := func(name, broker string) string {
		return `route "` + name + `" {
  from "` + broker + `" { queue = "shared" }
  to "b" { queue = "` + name + `" }
}
`
	}
	if report := problemsOf(t, brokers+reading("x", "b")+reading("y", "b")).Error(); !strings.Contains(report, "share out") {
		t.Error(report)
	}
	mustLoad(t, "streams.hcl", brokers+reading("x", "a")+reading("y", "a"))
}

func TestSecretsAreNeverShown(t *testing.T) {
	for _, lines := range []string{
		`pasword = "hunter2"`,
		`pw = "hunter2"`,
		`password = hunter2`,
		`password = "hunter2`,
		`password "hunter2"`,
		`password: "hunter2"`,
		`password = "${hunter2}"`,
		`password = "a"hunter2"`,
		`password = "a\qhunter2"`,
		`password = ["hunter2"]`,
		`password = hunter2("x")`,
		`password = env("A", "hunter2", "x")`,
		"password = <<EOT\nfirst\n${hunter2}\nEOT",
		"password = \"first\nhunter2\"",
		"password =\n\"hunter2\"",
		"password = \"hunter2\"\npassword = \"hunter2\"",
		`username = "u", password = "hunter2"`,
		`url = "ampq://u:hunter2@x"`,
		`url = "amqp://u:hunter2@x:port"`,
		`url = "amqp://u:hunter2/#?@@x:port"`,
		`url = "amqp://u:hunter2%@x"`,
		`url = "amqp://u:${hunter2}@x"`,
		`url = "u:hunter2@x"`,
		`url = "nats://hunter2@x y"`,
		`url = "amqp://x?password=hunter2"`,
		`ulr = "amqp://u:hunter2@x"`,
		`url = "https://x:port/services/hunter2"`,
		`url = "https://x:port?code=hunter2"`,
		`headers = { X-Shop = "hunter2" + 1 }`,
		"headers = {\nX-Key = \"hunter2\" + 1\n}",
		"headers = {\nX-Shop = \"hunter2\" + 1\n}",
		"url = \"amqps://x\"\ntls {\ncert = \"router.hcl\"\nkey = \"hunter2\"\n}",
		`password = "hunter2` + strings.Repeat("x", 5000) + `\q"`,
	} {
		if report := problemsOf(t, route("")+"broker \"c\" {\n"+lines+"\n}\n").Error(); strings.Contains(report, "hunter2") {
			t.Errorf("for %s the secret shows in: %s", lines, report)
		}
	}
}

func TestADefaultThatIsASecretIsNotShown(t *testing.T) {
	if report := problemsOf(t, route("")+"variable \"mq_password\" {\ndefault = \"\\qhunter2\"\n}").Error(); strings.Contains(report, "hunter2") {
		t.Error(report)
	}
}

func TestLoginInURL(t *testing.T) {
	broker, err := config.ParseBrokerURL(" AMQP://app:p@ss/w#rd?%25@Host:5672/vhost ")
	if err != nil {
		t.Fatal(err)
	}
	if broker.Username != "app" || broker.Password != "p@ss/w#rd?%" || broker.URL.String() != "amqp://host:5672/vhost" {
		t.Errorf("got %q, %q and %v", broker.Username, broker.Password, broker.URL)
	}
}

func TestFolderIsOneConfig(t *testing.T) {
	routes := strings.TrimPrefix(route(`filter "f" { module = "f.wasm" }`), brokers)
	loaded := mustLoad(t, "a-routes.hcl", routes, "b-brokers.hcl", brokers+`max_message_size = "1MiB"`, "f.wasm", "module")
	if r := loaded.Routes[0]; r.From.Broker.Name != "a" || r.MaxMessageSize != 1<<20 || string(r.Filters[0].Module) != "module" {
		t.Errorf("the route is %+v", r)
	}
}

func FuzzLoad(f *testing.F) {
	f.Add(route(`filter "f" { config = { a = [1] } }`))
	f.Add("broker \"c\" {\n password = <<EOT\n${x}\nEOT\n url = \"a://b:c@d\" }")
	f.Add(route(`for_each = { for k, v in distinct(split(",", format("%5.2s,%d", "a", 1))) : v => [k][*] if k < 3 }` + "\n" + `to "b" { queue = "x.${message.type}" }`))
	f.Add(route(`order_by = join("", formatlist("%s%v", csvdecode("a\nb")[*].a, jsondecode("[1]")))`) + `variable "v" { type = list(object({ a = string })) }`)
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := load(t, "router.hcl", text); err != nil && strings.ContainsFunc(strings.ReplaceAll(err.Error(), "\n", ""), terminal.Steers) {
			t.Errorf("the report has control characters: %q", err)
		}
	})
}
