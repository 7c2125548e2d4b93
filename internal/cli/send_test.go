package cli_test

import (
	"bufio"
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/wasmrouter/wasmrouter/internal/compress"
	"github.com/wasmrouter/wasmrouter/internal/testbroker"
)

// onQueue is `router VERB URL --queue NAME`, with the login in the environment.
func onQueue(t *testing.T, verb string, queue *testbroker.Queue, more ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	where := "--" + queue.Address().Kind.String()
	command := exec.CommandContext(ctx, "router", append([]string{verb, queue.URL.String(), where, queue.Name}, more...)...)
	command.Env = append(os.Environ(), "ROUTER_USERNAME="+testbroker.Username, "ROUTER_PASSWORD="+testbroker.Password, "GORACE=atexit_sleep_ms=0")
	return command
}

// expectExit runs the command, checks its exit code and complaints, and returns its output.
func expectExit(t *testing.T, command *exec.Cmd, input string, code int, complaints ...string) string {
	t.Helper()
	var stdout, stderr bytes.Buffer
	command.Stdin, command.Stderr = strings.NewReader(input), &stderr
	if command.Stdout == nil {
		command.Stdout = &stdout
	}
	if err := command.Run(); command.ProcessState.ExitCode() != code {
		t.Fatalf("%v: %v, not the exit code %d\n%s", command, err, code, &stderr)
	}
	expectParts(t, stderr.String(), complaints...)
	if strings.Contains(stderr.String(), testbroker.Password) {
		t.Errorf("the password is in: %s", &stderr)
	}
	return stdout.String()
}

func expectParts(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in:\n%s", part, text)
		}
	}
}

func numberedLines(from, to int) string {
	var lines strings.Builder
	for n := from; n <= to; n++ {
		fmt.Fprintf(&lines, `{"persistent":true,"body":"%d"}`+"\n", n)
	}
	return lines.String()
}

func expectBodies(t *testing.T, output string, from, to int) {
	t.Helper()
	lines := strings.Split(strings.TrimSpace(output), "\n")
	if len(lines) != to-from+1 {
		t.Fatalf("want %d to %d in:\n%s", from, to, output)
	}
	for i, line := range lines {
		expectParts(t, line, fmt.Sprintf(`"body":"%d"`, from+i))
	}
}

func TestReceiveIntoSendMovesMessagesWhole(t *testing.T) {
	const lines = `{"id":"m1","unit":"c42","type":"order","priority":7,"persistent":false,"correlation_id":"r7","reply_to":"queue://answers",` +
		`"timestamp":1700000000000,"properties":{"qty":3},"body":"tea 😀"}` + "\n" +
		`{"id":"m2","persistent":true,"timestamp":1700000000001,"properties":{"small":{"int":7}},"body_base64":"AP8="}` + "\n"
	moved := lines
	for _, kind := range []testbroker.Kind{testbroker.NATS, testbroker.RabbitAMQP} {
		queue := kind.Shared(t).Queue(t)
		expectExit(t, onQueue(t, "send", queue), moved, 0)
		if moved = expectExit(t, onQueue(t, "receive", queue, "--count", "2"), "", 0); moved != lines {
			t.Fatalf("%s gave\n%snot\n%s", kind.Name, moved, lines)
		}
	}
}

func TestReceivePeeksCountsAndDrains(t *testing.T) {
	for _, kind := range testbroker.Kinds {
		t.Run(kind.Name, func(t *testing.T) {
			t.Parallel()
			queue := kind.Shared(t).Queue(t)
			expectExit(t, onQueue(t, "send", queue), numberedLines(1, 20), 0)
			expectBodies(t, expectExit(t, onQueue(t, "receive", queue, "--peek", "--count", "20"), "", 0), 1, 20)
			expectBodies(t, expectExit(t, onQueue(t, "receive", queue, "--count", "3"), "", 0), 1, 3)
			expectBodies(t, expectExit(t, onQueue(t, "receive", queue, "--timeout", "3s"), "", 0), 4, 20)
			expectExit(t, onQueue(t, "receive", queue, "--count", "1", "--timeout", "100ms"), "", 1, "got 0 of 1 message")
		})
	}
}

func TestSendFlags(t *testing.T) {
	queue := testbroker.NATS.Shared(t).MissingQueue(testbroker.QueueOptions{})
	expectExit(t, onQueue(t, "send", queue, "tea"), "", 1, queue.Name)
	expectExit(t, onQueue(t, "send", queue, "tea", "--password", testbroker.Password+"x", "--create"), "", 1)
	expectExit(t, onQueue(t, "send", queue, "tea", "--ca", "ca.pem"), "", 1, "does not encrypt")
	expectExit(t, onQueue(t, "send", queue, "tea", "--property", "qty:int=many"), "", 1, "qty:int=many")
	expectExit(t, onQueue(t, "send", queue, "tea", "--create", "--unit", "c42", "--type", "order", "--priority", "9",
		"--ttl", "1h", "--property", "zip=01234", "--property", "qty:int=3"), "", 0)
	expectParts(t, expectExit(t, onQueue(t, "receive", queue, "--count", "1"), "", 0),
		`"id":"ID:`, `"unit":"c42"`, `"type":"order"`, `"priority":9`, `"expiration":`, `"zip":"01234"`, `"qty":{"int":3}`, `"body":"tea"`)
}

func TestSendSaysWhichLinesDidNotArrive(t *testing.T) {
	queue := testbroker.NATS.Shared(t).QueueWith(t, testbroker.QueueOptions{Capacity: 5})
	expectExit(t, onQueue(t, "send", queue), numberedLines(1, 2)+"{oops\n"+numberedLines(9, 9), 1,
		"line 3: ", "confirmed 2 messages", "nothing from line 3 on was sent")
	expectExit(t, onQueue(t, "send", queue, "--wait", "1s"), numberedLines(3, 8), 1, "confirmed 3 messages", "lines 4 to 6 did not arrive")
	expectBodies(t, expectExit(t, onQueue(t, "receive", queue, "--count", "5"), "", 0), 1, 5)
}

func TestLivePipe(t *testing.T) {
	queue := testbroker.NATS.Shared(t).Queue(t)
	sender, receiver := onQueue(t, "send", queue), onQueue(t, "receive", queue, "--follow")
	input, _ := sender.StdinPipe() // a failure shows below
	output, _ := receiver.StdoutPipe()
	if sender.Start() != nil || receiver.Start() != nil {
		t.Fatal("cannot start the commands")
	}
	printed := bufio.NewScanner(output)
	for n := range 3 {
		fmt.Fprint(input, numberedLines(n, n))
		printed.Scan()
		expectBodies(t, printed.Text(), n, n)
	}
	_ = receiver.Process.Signal(os.Interrupt)
	input.Close()
	for _, command := range []*exec.Cmd{sender, receiver} {
		if err := command.Wait(); err != nil {
			t.Errorf("%v: %v", command, err)
		}
	}
}

func TestReceiveLeavesWhatItCannotReadOrWrite(t *testing.T) {
	queue := testbroker.NATS.Shared(t).Queue(t)
	plain := strings.Repeat("tea ", 100)
	packed, _ := compress.Zstd.Compress([]byte(plain))
	const form = `{"id":%q,"content_encoding":"zstd","kind":"text","body_base64":%q}` + "\n"
	expectExit(t, onQueue(t, "send", queue), fmt.Sprintf(form+form, "bad", "AP8=", "good", base64.StdEncoding.EncodeToString(packed)), 0)

	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer writer.Close()
	reader.Close()
	unread := onQueue(t, "receive", queue, "--count", "2")
	unread.Stdout = writer
	expectExit(t, unread, "", 1, "pipe")

	expectParts(t, expectExit(t, onQueue(t, "receive", queue, "--decompress", "--timeout", "3s"), "", 1, `"bad" stays`, "zstd"), plain)
	expectParts(t, expectExit(t, onQueue(t, "receive", queue, "--count", "1"), "", 0), `"id":"bad"`, `"body_base64":"AP8="`)
}

func TestReceiveKeepsASubscription(t *testing.T) {
	topic := testbroker.NATS.Shared(t).Topic(t)
	expectExit(t, onQueue(t, "receive", topic, "--subscription", "audit", "--timeout", "1ms"), "", 0)
	expectExit(t, onQueue(t, "send", topic), numberedLines(1, 2), 0)
	expectBodies(t, expectExit(t, onQueue(t, "receive", topic, "--subscription", "audit", "--count", "2"), "", 0), 1, 2)
}
