// The test appends a function for each fragment of docs/go.md.
package main

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/bridge/dial"
	"github.com/wasmrouter/wasmrouter/message"
	"github.com/wasmrouter/wasmrouter/router"
)

func main() {
	ctx, _ := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	ctx, _ = context.WithTimeout(ctx, 3*time.Minute)
	map[string]func(context.Context){"produce": produce, "transact": transact, "route": route}[os.Args[1]](ctx)
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
