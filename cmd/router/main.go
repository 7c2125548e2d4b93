// Command router moves messages between brokers.
package main

import (
	"os"

	"github.com/wasmrouter/wasmrouter/internal/cli"
)

func main() { os.Exit(cli.Main()) }
