package app

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/wasmrouter/wasmrouter/store/storetest"
)

func TestAFileThatMayBeHalfWrittenIsNotTakenAtOnce(t *testing.T) {
	dir, d := t.TempDir(), &deployment{T: t}
	write := func(name, text string) {
		storetest.Must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	route := func(name string) string {
		return fmt.Sprintf("route %q {\nfrom \"web\" { queue = %[1]q }\nto \"web\" { queue = \"out\" }\n}\n", name)
	}
	write("brokers.hcl", `broker "web" { listen = "http://127.0.0.1:0" }`+"\n"+route("a"))
	write("routes.hcl", route("b")+route("c"))
	running, err := Load(t.Context(), dir, slog.New(slog.NewTextHandler(d, nil)))
	storetest.Must(t, err)
	defer running.Close()
	storetest.Must(t, running.Start())
	ctx, stop := context.WithCancel(t.Context())
	reloads, ended := make(chan os.Signal), make(chan error)
	go func() { ended <- running.Run(ctx, reloads) }()
	defer func() { stop(); storetest.Must(t, <-ended) }()

	write("routes.hcl", "")
	d.awaitLog("routes.hcl has become empty")
	if count := len(running.Pipelines()); count != 3 {
		t.Fatalf("%d routes run with the file empty", count)
	}

	cutAt := time.Now()
	write("routes.hcl", route("b"))
	d.awaitLog(`no longer read" route=c`)
	if waited := time.Since(cutAt); waited < longRest || len(running.Pipelines()) != 2 {
		t.Fatalf("%d routes run after %s", len(running.Pipelines()), waited)
	}

	write("routes.hcl", "")
	reloads <- syscall.SIGHUP
	d.awaitLog(`no longer read" route=b`)
}

func TestABlankAtTheEndOfAPasswordIsPointedOut(t *testing.T) {
	path := filepath.Join(t.TempDir(), "router.hcl")
	storetest.Must(t, os.WriteFile(path, []byte("broker \"own\" {\nlisten = \"nats://127.0.0.1:0\"\ndir = \"d\"\npassword = \"hunter2 \"\n}"), 0o600))
	var log strings.Builder
	loaded, err := Load(t.Context(), path, slog.New(slog.NewTextHandler(&log, nil)))
	storetest.Must(t, err)
	defer loaded.Close()
	if !strings.Contains(log.String(), "blank at one end") || strings.Contains(log.String(), "hunter2") {
		t.Errorf("the log is: %s", &log)
	}
}
