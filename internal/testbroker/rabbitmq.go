package testbroker

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/Azure/go-amqp"

	"github.com/wasmrouter/wasmrouter/bridge/amqp/management"
)

// RestrictedUsername is a RabbitMQ user, with the same [Password], that may
// send and receive but declare nothing.
const RestrictedUsername = "restricted"

const (
	rabbitAMQPPort = iota
	rabbitSTOMPPort
	rabbitErlangPort
)

// rabbitMessageLimit is RabbitMQ's default, which holds for every queue.
const rabbitMessageLimit = 16 << 20

var (
	rabbitMQ    = rabbitProduct(rabbitPlainListeners)
	rabbitMQTLS = rabbitProduct(rabbitTLSListeners)

	// RabbitAMQPTLS and RabbitSTOMPTLS speak only TLS, with [SharedCertificates]. They take a password or the
	// client's certificate. A queue cannot be declared on them: use [Broker.MissingQueue] and an endpoint's Create.
	RabbitAMQPTLS  = Kind{Name: "rabbitmq-amqps", Scheme: "amqps", product: rabbitMQTLS, port: rabbitAMQPPort, queues: rabbitQueues{"classic"}}
	RabbitSTOMPTLS = Kind{Name: "rabbitmq-stomp-ssl", Scheme: "stomp+ssl", product: rabbitMQTLS, port: rabbitSTOMPPort, queues: rabbitQueues{"classic"}}
)

func rabbitProduct(listeners string) *product {
	return &product{name: "RabbitMQ", ready: "Server startup complete", command: func(dir string, ports portBlock) (*exec.Cmd, error) {
		return rabbitCommand(dir, ports, listeners)
	}}
}

const rabbitPlainListeners = `
listeners.tcp.default = %[1]s
stomp.listeners.tcp.default = %[2]s
`

const rabbitTLSListeners = `
listeners.tcp = none
listeners.ssl.default = %[1]s
stomp.listeners.tcp = none
stomp.listeners.ssl.default = %[2]s
ssl_options.cacertfile = %[3]s/ca.pem
ssl_options.certfile = %[3]s/cert.pem
ssl_options.keyfile = %[3]s/key.pem
ssl_options.verify = verify_peer
ssl_options.fail_if_no_peer_cert = false
auth_mechanisms.1 = PLAIN
auth_mechanisms.2 = EXTERNAL
ssl_cert_login_from = common_name
stomp.ssl_cert_login = true
`

const rabbitConfig = `
definitions.import_backend = local_filesystem
definitions.local.path = %[3]s/definitions.json
log.console = true
log.file = false
`

const rabbitDefinitions = `{
"vhosts": [{"name": "/"}],
"users": [{"name": %[1]q, "password": %[3]q, "tags": ["administrator"]}, {"name": %[2]q, "password": %[3]q, "tags": []}],
"permissions": [
  {"user": %[1]q, "vhost": "/", "configure": ".*", "write": ".*", "read": ".*"},
  {"user": %[2]q, "vhost": "/", "configure": "", "write": ".*", "read": ".*"}]
}`

func rabbitNode(ports portBlock) string { return fmt.Sprintf("rabbit%d@localhost", ports.base) }

func rabbitCommand(dir string, ports portBlock, listeners string) (*exec.Cmd, error) {
	prefix := installed("rabbitmq")
	if !exists(filepath.Join(prefix, "installed")) {
		return nil, ErrNotInstalled
	}
	node := rabbitNode(ports)
	erlangPort := strconv.Itoa(ports.base + rabbitErlangPort)
	command := exec.Command(filepath.Join(prefix, "lib/rabbitmq/sbin/rabbitmq-server"))
	command.Env = append(os.Environ(),
		"PATH="+filepath.Join(prefix, "bin")+string(os.PathListSeparator)+os.Getenv("PATH"),
		"HOME="+dir,
		"LANG=C.UTF-8",
		"RABBITMQ_NODENAME="+node,
		"RABBITMQ_DIST_PORT="+erlangPort,
		"RABBITMQ_CONFIG_FILE="+filepath.Join(dir, "rabbitmq.conf"),
		"RABBITMQ_ENABLED_PLUGINS_FILE="+filepath.Join(dir, "plugins"),
		"RABBITMQ_MNESIA_BASE="+filepath.Join(dir, "data"),
		"RABBITMQ_LOG_BASE="+dir,
		// The start script then becomes the broker, so that signals reach it.
		"RUNNING_UNDER_SYSTEMD=true",
		// Erlang listens on loopback only, starts no port mapper daemon that would
		// outlive it, and does not spin while idle.
		"ERL_AFLAGS=-start_epmd false -erl_epmd_port "+erlangPort+" -kernel inet_dist_use_interface {127,0,0,1}",
		"RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS=-sname "+node+" +sbwt none +sbwtdcpu none +sbwtdio none",
	)
	certificates := SharedCertificates()
	return command, writeFiles(dir, map[string]string{
		"ca.pem":           certificates.CA,
		"cert.pem":         certificates.ServerCert,
		"key.pem":          certificates.ServerKey,
		"plugins":          "[rabbitmq_stomp, rabbitmq_shovel, rabbitmq_auth_mechanism_ssl].",
		"definitions.json": fmt.Sprintf(rabbitDefinitions, Username, RestrictedUsername, Password),
		"rabbitmq.conf":    fmt.Sprintf(listeners+rabbitConfig, ports.address(rabbitAMQPPort), ports.address(rabbitSTOMPPort), dir),
	})
}

// StartShovel has b, a RabbitMQ, run a dynamic shovel until stop is called. The
// definition is JSON, as rabbitmqctl set_parameter takes it.
func (b *Broker) StartShovel(definition string) (stop func() error, err error) {
	const parameter = `<<"/">>, <<"shovel">>, <<"test">>`
	stop = func() error { return b.evaluate(`rabbit_runtime_parameters:clear(` + parameter + `, <<"test">>).`) }
	return stop, b.evaluate(fmt.Sprintf(`rabbit_runtime_parameters:parse_set(%s, <<%q>>, none).`, parameter, definition))
}

// evaluate runs Erlang in the broker, and fails unless it returns ok. Unlike
// rabbitmqctl, erl_call starts no virtual machine and listens on no port.
func (s *Server) evaluate(expression string) error {
	cookie, err := os.ReadFile(filepath.Join(s.dir, ".erlang.cookie"))
	if err != nil {
		return err
	}
	command := exec.Command(installed("rabbitmq/lib/erlang/bin/erl_call"),
		"-address", s.ports.address(rabbitErlangPort), "-c", string(cookie), "-R", "-e")
	command.Stdin = strings.NewReader(expression + "\n")
	if output, err := command.CombinedOutput(); string(bytes.TrimSpace(output)) != "{ok, ok}" {
		return errors.Join(fmt.Errorf("RabbitMQ answered %s", output), err)
	}
	return nil
}

// rabbitQueues declares durable queues of one type.
type rabbitQueues struct{ queueType string }

func (rabbitQueues) prepare(q *Queue) {
	if q.options.LimitSize {
		q.MaxMessageSize = rabbitMessageLimit
	}
}

func (r rabbitQueues) declare(ctx context.Context, q *Queue) error {
	arguments := map[string]any{"x-queue-type": r.queueType}
	if q.options.Capacity > 0 {
		arguments["x-max-length"] = int64(q.options.Capacity)
		arguments["x-overflow"] = "reject-publish"
	}
	if r.queueType == "quorum" {
		q.broker.newestQuorumQueue.Store(&q.Name)
	}
	return withRabbit(ctx, q, func(conn *amqp.Conn) error {
		return management.Declare(ctx, conn, management.Queue{Name: q.Name, Arguments: arguments})
	})
}

// awaitQuorumQueueSaved waits until RabbitMQ has written down the newest quorum
// queue, which takes it half a second. Killed sooner, it loses the queue's
// messages, confirmed or not.
func (s *Server) awaitQuorumQueueSaved() {
	name := s.newestQuorumQueue.Swap(nil)
	// The deadline is for a queue that has been deleted since.
	for deadline := time.Now().Add(5 * time.Second); name != nil && time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		node := rabbitNode(s.ports)
		if saved, _ := os.ReadFile(filepath.Join(s.dir, "data", node, "quorum", node, "names.dets")); bytes.Contains(saved, []byte(*name)) {
			return
		}
	}
}

func (rabbitQueues) remove(ctx context.Context, q *Queue) error {
	return withRabbit(ctx, q, func(conn *amqp.Conn) error { return management.Delete(ctx, conn, q.Name) })
}

func withRabbit(ctx context.Context, q *Queue, use func(*amqp.Conn) error) error {
	conn, err := amqp.Dial(ctx, "amqp://"+q.broker.ports.address(rabbitAMQPPort),
		&amqp.ConnOptions{SASLType: amqp.SASLTypePlain(Username, Password)})
	if err != nil {
		return err
	}
	defer conn.Close()
	return use(conn)
}
