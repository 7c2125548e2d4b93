package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/wasmrouter/wasmrouter/internal/testbroker"
)

// contender is a program that moves messages from one queue to another until it is interrupted.
type contender struct {
	name string
	// command may write files into dir.
	command func(dir string, from, to *testbroker.Queue) (*exec.Cmd, error)
}

func relayContender() contender {
	return contender{name: "relay", command: func(_ string, from, to *testbroker.Queue) (*exec.Cmd, error) {
		self, err := os.Executable()
		return exec.Command(self, relayCommand, from.URL.String(), from.Name, to.Name), err
	}}
}

// routerContenders are the router with default settings, and then with one feature each.
func routerContenders(path string, load workload) []contender {
	const store = `store { dir = "data" }`
	return []contender{
		routerContender(path, load, "router", "", ""),
		routerContender(path, load, "filter", "", "filter \"id\" {\nmodule = \"builtin:jsonid\"\nconfig = { path = \"id\" }\n}"),
		routerContender(path, load, "assured", store, ""),
		routerContender(path, load, "exactly_once", store, `guarantee = "exactly_once"`),
	}
}

func routerContender(path string, load workload, name, atTop, inRoute string) contender {
	inTo := ""
	if load.held > 0 {
		inTo = `when = "JMSType IS NULL"`
	}
	return contender{name: name, command: func(dir string, from, to *testbroker.Queue) (*exec.Cmd, error) {
		config := filepath.Join(dir, "router.hcl")
		return exec.Command(path, "run", config), os.WriteFile(config, fmt.Appendf(nil, `
broker "nats" {
  url      = %q
  username = %q
  password = %q
}
route "bench" {
  from "nats" { queue = %q }
  to "nats" {
    queue = %q
    %s
  }
  %s
}
admin { listen = "127.0.0.1:0" }
%s
`, from.URL, testbroker.Username, testbroker.Password, from.Name, to.Name, inTo, inRoute, atTop), 0o600)
	}}
}
