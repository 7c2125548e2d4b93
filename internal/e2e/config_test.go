package e2e

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/wasmrouter/wasmrouter/internal/testbroker"
)

func withWindow(config string, window int) string {
	return addTo(config, `from "from"`, fmt.Sprint("window = ", window))
}

func withInTo(config, line string) string { return addTo(config, `to "to"`, line) }

// addTo adds a line to a block that routeConfig wrote.
func addTo(config, header, line string) string {
	return regexp.MustCompile(header+` \{ (.*) \}`).ReplaceAllString(config, header+" {\n$1\n"+line+"\n}")
}

// deadLetterBlock is for a queue on the source's broker.
func deadLetterBlock(queue *testbroker.Queue) string {
	return fmt.Sprintf(`dead_letter "from" { queue = %q }`, queue.Name)
}

func toBlock(broker string, queue *testbroker.Queue) string {
	return fmt.Sprintf("to %q { queue = %q }", broker, queue.Name)
}

func filterBlock(builtin, config string) string {
	return fmt.Sprintf("filter %q {\n module = \"builtin:%[1]s\"\n config = %s\n}\n", builtin, config)
}

// routeConfig is a route from one queue to another, with more lines in the route's block.
func routeConfig(from, to *testbroker.Queue, more ...string) string {
	return brokerBlock("from", from) + brokerBlock("to", to) + fmt.Sprintf(`
route "test" {
  from "from" { queue = %q }
  to "to" { queue = %q }
  %s
}
`, from.Name, to.Name, strings.Join(more, "\n"))
}

// impatient makes a config notice a silent connection soon. On a busy machine it
// may also give up a healthy one, so it suits only tests that allow repeats.
func impatient(config string) string { return strings.ReplaceAll(config, `"60s"`, `"4s"`) }

func brokerBlock(name string, queue *testbroker.Queue) string {
	return fmt.Sprintf(`
broker %q {
  url      = %q
  username = %q
  password = %q
  timeout  = "60s"
}
`, name, queue.URL, testbroker.Username, testbroker.Password)
}
