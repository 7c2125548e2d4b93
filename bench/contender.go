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
	return contender{name: "bare relay", command: func(_ string, from, to *testbroker.Queue) (*exec.Cmd, error) {
		self, err := os.Executable()
		return exec.Command(self, relayCommand, from.URL.String(), from.Name, to.Name), err
	}}
}

func routerContender(path string) contender {
	return contender{name: "router", command: func(dir string, from, to *testbroker.Queue) (*exec.Cmd, error) {
		config := filepath.Join(dir, "router.hcl")
		return exec.Command(path, "run", config), os.WriteFile(config, fmt.Appendf(nil, `
broker "nats" {
  url      = %q
  username = %q
  password = %q
}
route "bench" {
  from "nats" { queue = %q }
  to "nats" { queue = %q }
}
`, from.URL, testbroker.Username, testbroker.Password, from.Name, to.Name), 0o600)
	}}
}
