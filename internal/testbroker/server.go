// Package testbroker runs real brokers on loopback, for tests and benchmarks.
//
// Pick a [Kind], get a [Broker] of it, and make a [Queue] there. A [Proxy] in
// front of the queue injects network faults. scripts/install-brokers installs
// RabbitMQ and ActiveMQ; NATS is this program itself, run again.
//
// Every broker is a process of its own. It ends, and its data is removed, when
// the program does, however that happens.
package testbroker

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// The login that every broker demands.
const (
	Username = "router"
	Password = "test-s3cret"
)

// ErrNotInstalled is why a broker that this machine lacks does not start.
var ErrNotInstalled = errors.New("not installed: run scripts/install-brokers")

const startTimeout = 2 * time.Minute

// product is a broker program.
type product struct {
	name string
	// command writes the configuration into dir, and returns how to run it.
	command func(dir string, ports portBlock) (*exec.Cmd, error)
	// ready is what it prints once it serves clients.
	ready string

	sharedOnce sync.Once
	shared     *Server
	sharedErr  error
}

// Server is a broker's process, with its ports and data. One goroutine at a
// time may start or stop it.
type Server struct {
	product *product
	dir     string
	ports   portBlock

	janitor   *exec.Cmd
	toJanitor io.WriteCloser

	process *os.Process
	exited  chan struct{}
	// newestQuorumQueue is the name of the one that was declared last.
	newestQuorumQueue atomic.Pointer[string]
}

// janitorScript reads the broker's current process ID until its input closes,
// which the system does even if this program is killed, and then cleans up.
const janitorScript = `trap '' INT TERM HUP
while read -r line; do pid=$line; done
[ -z "$pid" ] || { kill -9 "$pid"; sleep 1; }
rm -rf "$0"`

func startServer(product *product) (*Server, error) {
	s, err := newServer(product)
	if err != nil {
		return nil, err
	}
	if err := s.Start(); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// newServer returns a server that has its ports and folder, and is yet to start.
func newServer(product *product) (_ *Server, err error) {
	s := &Server{product: product}
	if s.ports, err = reservePorts(); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			s.Close()
		}
	}()
	if s.dir, err = os.MkdirTemp("", "testbroker-"); err != nil {
		return nil, err
	}
	s.janitor = exec.Command("sh", "-c", janitorScript, s.dir)
	if s.toJanitor, err = s.janitor.StdinPipe(); err != nil {
		return nil, err
	}
	if err := s.janitor.Start(); err != nil {
		return nil, err
	}
	return s, nil
}

// Start runs a stopped or killed broker again, on the same ports and data, and
// waits until it is ready.
func (s *Server) Start() error {
	if s.process != nil {
		return fmt.Errorf("%s is already running", s.product.name)
	}
	command, err := s.product.command(s.dir, s.ports)
	if err != nil {
		return fmt.Errorf("%s: %w", s.product.name, err)
	}
	log, err := os.Create(s.logPath())
	if err != nil {
		return err
	}
	defer log.Close()
	command.Dir, command.Stdout, command.Stderr = s.dir, log, log
	if err := command.Start(); err != nil {
		return fmt.Errorf("%s: %w", s.product.name, err)
	}
	fmt.Fprintln(s.toJanitor, command.Process.Pid)
	exited := make(chan struct{})
	s.process, s.exited = command.Process, exited
	go func() {
		defer close(exited)
		_ = command.Wait() // being killed is the usual end
		fmt.Fprintln(s.toJanitor)
	}()

	if err := s.awaitReady(); err != nil {
		s.Kill()
		output := s.Log()
		return fmt.Errorf("%s %w:\n%s", s.product.name, err, output[max(0, len(output)-4096):])
	}
	return nil
}

func (s *Server) awaitReady() error {
	deadline := time.After(startTimeout)
	for !bytes.Contains(s.Log(), []byte(s.product.ready)) {
		select {
		case <-s.exited:
			return errors.New("exited while starting")
		case <-deadline:
			return fmt.Errorf("was not ready after %v", startTimeout)
		case <-time.After(20 * time.Millisecond):
		}
	}
	return nil
}

// Stop shuts the broker down cleanly and waits for it.
func (s *Server) Stop() { s.end(syscall.SIGTERM) }

// Kill ends the broker as kill -9 does and waits for it.
func (s *Server) Kill() {
	s.awaitQuorumQueueSaved()
	s.end(os.Kill)
}

func (s *Server) end(signal os.Signal) {
	if s.process == nil {
		return
	}
	_ = s.process.Signal(signal) // fails only if it has already exited
	<-s.exited
	s.process = nil
}

// Close kills the broker and removes its data.
func (s *Server) Close() {
	s.end(os.Kill)
	if s.toJanitor != nil {
		s.toJanitor.Close()
		_ = s.janitor.Wait() // a leftover temporary folder fails no test
	}
	s.ports.release()
}

// Log is what the broker has printed since it last started.
func (s *Server) Log() []byte {
	output, _ := os.ReadFile(s.logPath())
	return output
}

func (s *Server) logPath() string { return filepath.Join(s.dir, "output.log") }

// installed is a path in the folder that scripts/install-brokers fills.
func installed(path string) string {
	if dir := os.Getenv("WASMROUTER_BROKERS"); dir != "" {
		return filepath.Join(dir, path)
	}
	cache, _ := os.UserCacheDir() // without one, nothing is found
	return filepath.Join(cache, "wasmrouter", path)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func writeFiles(dir string, contents map[string]string) error {
	for name, content := range contents {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			return err
		}
	}
	return nil
}
