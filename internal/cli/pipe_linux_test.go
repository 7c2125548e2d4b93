package cli_test

import (
	"bufio"
	"os"
	"strings"
	"testing"

	"github.com/wasmrouter/wasmrouter/internal/testbroker"
)

func TestReceiveLeavesWhatTheNextProgramDoesNotRead(t *testing.T) {
	queue := testbroker.NATS.Shared(t).Queue(t)
	expectExit(t, onQueue(t, "send", queue), numberedLines(1, 20), 0)

	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer writer.Close()
	first := make(chan string)
	go func() { // as head -1 does
		line, _ := bufio.NewReaderSize(reader, 64<<10).ReadString('\n')
		reader.Close()
		first <- line
	}()
	piped := onQueue(t, "receive", queue, "--follow")
	piped.Stdout = writer
	expectExit(t, piped, "", 1, "pipe")
	expectBodies(t, <-first, 1, 1)

	toFullDisk := onQueue(t, "receive", queue, "--follow")
	toFullDisk.Stdout = fullDisk(t)
	expectExit(t, toFullDisk, "", 1, "no space")
	expectBodies(t, expectExit(t, onQueue(t, "receive", queue, "--count", "19"), "", 0), 2, 20)
}

func TestReceiveEndsInTimeThoughNobodyReads(t *testing.T) {
	t.Parallel()
	queue := testbroker.NATS.Shared(t).Queue(t)
	expectExit(t, onQueue(t, "send", queue), numberedLines(1, 3), 0)

	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	defer writer.Close()
	piped := onQueue(t, "receive", queue, "--follow", "--timeout", "1s")
	piped.Stdout = writer
	expectExit(t, piped, "", 0)
	expectBodies(t, expectExit(t, onQueue(t, "receive", queue, "--count", "3"), "", 0), 1, 3)
}

func fullDisk(t *testing.T) *os.File {
	file, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { file.Close() })
	return file
}

func TestHeldSkipDiscardsNothingThatItCannotPrint(t *testing.T) {
	from := testbroker.NATS.Shared(t).Queue(t)
	expectExit(t, onQueue(t, "send", from, "--unit", "u", "not JSON \u009b\u202e"), "", 0)
	running := startRouter(t, from, "filter \"id\" {\nmodule = \"builtin:jsonid\"\nconfig = { path = \"id\" }\n}\norder = \"total\"")
	running.await("@route", "held", "list")

	unprinted := running.command("held", "skip", "r", "@route")
	unprinted.Stdout = fullDisk(t)
	expectExit(t, unprinted, "", 1, "nothing is discarded")
	printed := expectExit(t, running.command("held", "skip", "r", "@route"), "", 0, "Discarded")
	if strings.Count(printed, "\n") != 1 || !strings.Contains(printed, `"body":"not JSON \u009b\u202e"`) {
		t.Errorf("it printed %q", printed)
	}
}
