package testbroker

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"testing"
	"time"
)

func accepts(address string) bool {
	conn, err := net.Dial("tcp", address)
	if err == nil {
		conn.Close()
	}
	return err == nil
}

func TestEveryKindServesAndDeclares(t *testing.T) {
	for _, kind := range append(Kinds, NATSLimits, RabbitAMQPQuorum) {
		t.Run(kind.Name, func(t *testing.T) {
			t.Parallel()
			queue := kind.Shared(t).QueueWith(t, QueueOptions{Capacity: 10, LimitSize: true})
			if !accepts(queue.URL.Host) || queue.MaxMessageSize == 0 {
				t.Errorf("nothing listens for %+v, or it has no size limit", queue)
			}
			if err := queue.Delete(); errors.Is(err, errors.ErrUnsupported) != kind.CreatesQueues {
				t.Errorf("Delete: %v", err)
			}
		})
	}
}

func TestKilledBrokerReturnsWithItsData(t *testing.T) {
	broker := NATS.Private(t)
	queue := broker.Queue(t)
	broker.Kill()
	if accepts(queue.URL.Host) {
		t.Fatal("a killed broker still listens")
	}
	if err := broker.Start(); err != nil {
		t.Fatal(err)
	}
	if err := queue.Delete(); err != nil {
		t.Fatalf("the stream did not survive: %v", err)
	}
}

func TestMissingBrokerIsNamed(t *testing.T) {
	t.Setenv("WASMROUTER_BROKERS", t.TempDir())
	if _, err := RabbitAMQP.Launch(); !errors.Is(err, ErrNotInstalled) {
		t.Fatalf("got %v", err)
	}
}

func TestBrokerEndsWithAKilledProgram(t *testing.T) {
	const childVariable = "TESTBROKER_CHILD"
	if os.Getenv(childVariable) != "" {
		broker := NATS.Shared(t)
		fmt.Println(broker.URL().Host, broker.dir)
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}
	child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), childVariable+"=1")
	input, _ := child.StdinPipe()
	defer input.Close()
	output, _ := child.StdoutPipe()
	if err := child.Start(); err != nil {
		t.Fatal(err)
	}
	var address, dir string
	if _, err := fmt.Fscanln(bufio.NewReader(output), &address, &dir); err != nil || !accepts(address) || !exists(dir) {
		t.Errorf("the child's broker is not at %q and %q: %v", address, dir, err)
	}
	_ = child.Process.Kill()
	_ = child.Wait()
	for deadline := time.Now().Add(30 * time.Second); exists(dir) || accepts(address); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the broker or its data outlived the program")
		}
	}
}
