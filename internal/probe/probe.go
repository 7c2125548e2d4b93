// Package probe finds out what a live broker does, on a scratch queue of its own.
package probe

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/bridge/dial"
)

// The time for one broker is that for testing and that for cleaning up.
const (
	DefaultTime = 12 * time.Second
	cleanUpTime = 3 * time.Second
)

// Feature is something that a broker may do.
type Feature string

const (
	Confirms     Feature = "confirms"
	Redelivery   Feature = "redelivery in order"
	Transactions Feature = "transactions"
	Duplicates   Feature = "duplicate detection"
	Settling     Feature = "settling"
	Selectors    Feature = "selectors"
	Expiry       Feature = "expiry"
	Delay        Feature = "delay"
	SizeLimit    Feature = "size limit"
)

// Answer says whether a broker has a feature.
type Answer string

const (
	Yes       Answer = "yes"
	No        Answer = "no"
	NotTested Answer = "not tested"
)

// Finding is an answer, with what was observed or why nothing was.
type Finding struct {
	Feature Feature
	Answer  Answer
	Detail  string
}

// Report is what was found out about one broker.
type Report struct {
	// Make is what the broker calls itself, and Host where it answered.
	Make, Host string
	Findings   []Finding
	// RefusedSize is the smallest body that the broker refused, or zero.
	RefusedSize int
	// Left names what the probe made and could not remove, each with the reason.
	Left []string
}

// Finding returns the finding on a feature.
func (r *Report) Finding(feature Feature) Finding {
	for _, finding := range r.Findings {
		if finding.Feature == feature {
			return finding
		}
	}
	return Finding{Feature: feature, Answer: NotTested}
}

// Target is a broker to probe.
type Target struct {
	Endpoint bridge.Endpoint
	// Fallbacks are tried in turn if the endpoint's URL cannot be reached.
	Fallbacks []*url.URL
	// MaxMessageSize is the largest body to send. With zero, the size limit is not tested.
	MaxMessageSize int
	// Time bounds the tests. Cleaning up may take a little longer.
	Time time.Duration
}

// scratchBroker is what a probe needs of a bridge beyond what a route does.
type scratchBroker interface {
	bridge.Broker
	Greet(ctx context.Context) (product string, err error)
	RemoveQueue(ctx context.Context, name string) error
}

func brokerAt(endpoint bridge.Endpoint) (scratchBroker, error) {
	broker, err := dial.Broker(endpoint)
	if err != nil {
		return nil, err
	}
	if scratch, ok := broker.(scratchBroker); ok {
		return scratch, nil
	}
	return nil, fmt.Errorf("%s:// has no queues to test", endpoint.URL.Scheme)
}

// Run tests a broker. It fails only if it cannot connect and log in.
func Run(ctx context.Context, target Target) (*Report, error) {
	ctx, cancel := context.WithTimeout(ctx, target.Time)
	defer cancel()
	t, err := reach(ctx, target)
	if err != nil {
		return nil, err
	}
	obstacle := t.makeQueue(ctx)
	for _, check := range checks {
		finding := Finding{Feature: check.feature}
		err := obstacle
		if err == nil {
			finding.Answer, finding.Detail, err = t.run(ctx, check, target.Time)
		}
		if err != nil {
			finding.Answer, finding.Detail = NotTested, reasonOf(err)
		}
		t.report.Findings = append(t.report.Findings, finding)
	}
	t.cleanUp(ctx, obstacle)
	return t.report, nil
}

func reach(ctx context.Context, target Target) (*trial, error) {
	endpoint := target.Endpoint
	// The config's stream blocks could cover the scratch queue, and would then be made for it.
	endpoint.Create, endpoint.Streams = true, nil
	urls := append([]*url.URL{endpoint.URL}, target.Fallbacks...)
	var failures []string
	for _, endpoint.URL = range urls {
		broker, err := brokerAt(endpoint)
		if err != nil {
			return nil, err
		}
		greeting, cancel := context.WithTimeout(ctx, target.Time/time.Duration(len(urls)))
		product, err := broker.Greet(greeting)
		cancel()
		if err == nil {
			return newTrial(broker, endpoint, target.MaxMessageSize, &Report{Make: product, Host: endpoint.URL.Host}), nil
		}
		failures = append(failures, endpoint.URL.Host+": "+reasonOf(err))
	}
	return nil, errors.New(strings.Join(failures, "; "))
}

// run keeps a check that hangs from using up the time of those after it.
func (t *trial) run(ctx context.Context, c check, whole time.Duration) (Answer, string, error) {
	if err := ctx.Err(); err != nil {
		return NotTested, "", err
	}
	ctx, cancel := context.WithTimeout(ctx, whole/2)
	defer cancel()
	t.feature = c.feature
	answer, detail, err := c.run(t, ctx)
	if err != nil && ctx.Err() != nil && !errors.Is(err, ctx.Err()) {
		err = fmt.Errorf("the time ran out: %w", err)
	}
	return answer, detail, err
}

func reasonOf(err error) string {
	return strings.NewReplacer(context.DeadlineExceeded.Error(), "the time ran out", "\n", "; ").Replace(err.Error())
}
