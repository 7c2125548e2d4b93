package testbroker

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// natsConfigVariable turns any program that imports this package into a NATS
// server, so that there is nothing to install or build.
const natsConfigVariable = "TESTBROKER_NATS_CONFIG"

func init() {
	path := os.Getenv(natsConfigVariable)
	if path == "" {
		return
	}
	if err := serveNATS(path); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func serveNATS(configPath string) error {
	options, err := server.ProcessConfigFile(configPath)
	if err != nil {
		return err
	}
	broker, err := server.NewServer(options)
	if err != nil {
		return err
	}
	broker.ConfigureLogger()
	broker.Start()
	broker.WaitForShutdown()
	return nil
}

const natsReady = "Server is ready"

var natsServer = &product{name: "NATS", ready: natsReady, command: func(dir string, ports portBlock) (*exec.Cmd, error) {
	return natsCommand(dir, ports, "")
}}

func natsCommand(dir string, ports portBlock, moreConfig string) (*exec.Cmd, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	command := exec.Command(self)
	command.Env = append(os.Environ(), natsConfigVariable+"=nats.conf")
	return command, writeFiles(dir, map[string]string{"nats.conf": fmt.Sprintf(`
listen: %q
authorization { user: %q, password: %q }
jetstream { store_dir: %q }
`, ports.address(0), Username, Password, dir) + moreConfig})
}

// natsQueues makes each queue a stream whose name and only subject are the queue's.
type natsQueues struct {
	workQueue bool
	// cluster, if set, has a replica of each queue on every node.
	cluster *Cluster
}

func (n natsQueues) prepare(q *Queue) {
	if q.options.LimitSize {
		q.MaxMessageSize = smallMessageLimit
	}
}

func (n natsQueues) declare(ctx context.Context, q *Queue) error {
	config := jetstream.StreamConfig{
		Name: q.Name, Subjects: []string{q.Name}, AllowAtomicPublish: n.workQueue,
		Duplicates: q.options.DuplicateWindow,
		Discard:    jetstream.DiscardNew, MaxMsgs: int64(q.options.Capacity), MaxMsgSize: int32(q.MaxMessageSize),
	}
	// Only a work queue has room again once it is read.
	if n.workQueue || q.options.Capacity > 0 {
		config.Retention = jetstream.WorkQueuePolicy
	}
	if q.topic {
		config.Subjects = append(config.Subjects, q.Name+".>")
		if n.workQueue {
			config.Retention = jetstream.InterestPolicy
		}
	}
	if n.cluster != nil {
		config.Replicas = len(n.cluster.Nodes)
	}
	return withJetStream(n.urls(q), func(js jetstream.JetStream) error {
		_, err := js.CreateStream(ctx, config)
		return err
	})
}

func (n natsQueues) remove(ctx context.Context, q *Queue) error {
	return withJetStream(n.urls(q), func(js jetstream.JetStream) error { return js.DeleteStream(ctx, q.Name) })
}

func (n natsQueues) urls(q *Queue) []string {
	if n.cluster != nil {
		return n.cluster.connectedURLs()
	}
	return []string{q.broker.URL().String()}
}

func withJetStream(urls []string, use func(jetstream.JetStream) error) error {
	conn, err := nats.Connect(strings.Join(urls, ","), nats.UserInfo(Username, Password))
	if err != nil {
		return err
	}
	defer conn.Close()
	js, err := jetstream.New(conn)
	if err != nil {
		return err
	}
	return use(js)
}
