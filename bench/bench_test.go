package main

import (
	"bytes"
	"context"
	"encoding/xml"
	"errors"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/wasmrouter/wasmrouter/internal/compress"
	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/message"
)

// TestMain lets the test binary play the roles, as the real one does.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && roles[os.Args[1]] != nil {
		main()
		return
	}
	m.Run()
}

func TestHarness(t *testing.T) {
	for name, test := range map[string]struct{ flags, lines string }{
		"nats":     {"-row js-js,store,latency,total-embedded -runs 2", "js-js.*router js-js.*relay store.*assured store.*exactly_once latency.*relay total-embedded.*router"},
		"rabbitmq": {"-row rabbit-js,rabbit-rabbit -only router,relay,shovel", "rabbit-js.*relay rabbit-rabbit.*router rabbit-rabbit.*shovel"},
		"activemq": {"-row activemq-activemq", "activemq-activemq.*router"},
		"outage":   {"-outage -held 5 -size 100 -duplicate-window 1s", "outage.*assured outage.*exactly_once outage.*publisher"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var out bytes.Buffer
			err := compare(t.Context(), parseOptions(strings.Fields("-messages 200 -units 7 -runs 1 "+test.flags)), &out, io.Discard)
			if errors.Is(err, testbroker.ErrNotInstalled) && os.Getenv("CI") != "true" {
				t.Skip(err)
			} else if err != nil {
				t.Fatal(err)
			}
			for line := range strings.FieldsSeq(test.lines) {
				if !regexp.MustCompile("(?m)^" + line).Match(out.Bytes()) {
					t.Errorf("no line has %s:\n%s", line, &out)
				}
			}
		})
	}
}

// meddler is a contender that sends the backlog itself, as meddle leaves it.
func meddler(unordered bool, meddle func([]*message.Message) []*message.Message) contender {
	return contender{name: "meddler", unordered: unordered, start: func(ctx context.Context, j *job) (*worker, error) {
		client, err := connect(j.to.url.String())
		if err != nil {
			return nil, err
		}
		defer client.Conn().Close()
		for _, m := range meddle(backlog(j.load)) {
			if _, err := client.PublishMsg(ctx, natsMessage(j.to.name, m)); err != nil {
				return nil, err
			}
		}
		return &worker{stop: func(trouble error) error { return trouble }}, nil
	}}
}

func backlog(load workload) (all []*message.Message) {
	for n := range load.messages {
		all = append(all, load.nth(n))
	}
	return all
}

func TestARunFailsUnlessItsOutputIsRight(t *testing.T) {
	type backlog = []*message.Message
	swap := func(i, j int) func(backlog) backlog {
		return func(all backlog) backlog { all[i], all[j] = all[j], all[i]; return all }
	}
	l, err := newLab(options{runs: 1}, io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	defer l.close()
	for name, test := range map[string]struct {
		meddle           func(backlog) backlog
		unordered, total bool
		want             error
	}{
		"units pass each other":       {meddle: swap(3, 4)},
		"under total order":           {meddle: swap(3, 4), total: true, want: errDisorder},
		"a unit is reordered":         {meddle: swap(3, 6), want: errDisorder},
		"where no order is promised":  {meddle: swap(3, 6), unordered: true},
		"a repeat makes up for a gap": {meddle: func(all backlog) backlog { all[11] = all[0]; return all }, unordered: true, want: errRepeated},
		"a repeat comes last":         {meddle: func(all backlog) backlog { return append(all, all[0]) }, want: errRepeated},
		"a byte is changed":           {meddle: func(all backlog) backlog { all[5].Body[50]++; return all }, want: errChanged},
		"a unit is changed":           {meddle: func(all backlog) backlog { all[5].GroupID = "unit-0"; return all }, want: errChanged},
	} {
		r := between(jetStream, jetStream, 12)
		r.load.size, r.load.units, r.load.total = 100, 3, test.total
		r.contenders = []contender{meddler(test.unordered, test.meddle)}
		measured, err := l.measureRow(t.Context(), r)
		if !errors.Is(err, test.want) || (len(measured.runs) == 1) != (test.want == nil) {
			t.Errorf("%s: got %v and %d results, want %v", name, err, len(measured.runs), test.want)
		}
	}
}

// listedQueue holds what it is given.
type listedQueue struct {
	queue
	messages []*message.Message
}

func (q listedQueue) read(_ context.Context, count int, take func(*message.Message) error) (err error) {
	for _, m := range q.messages[:count] {
		err = errors.Join(err, take(m))
	}
	return err
}

func TestCheckFindsLoss(t *testing.T) {
	load := workload{messages: 12, size: 100, units: 3}
	for lost := range load.messages {
		left := listedQueue{messages: slices.Delete(backlog(load), lost, lost+1)}
		for _, ordered := range []bool{false, true} {
			if err := check(t.Context(), left, load, ordered, len(left.messages), false); !errors.Is(err, errLost) {
				t.Errorf("without message %d, ordered %t: got %v", lost, ordered, err)
			}
		}
	}
}

func TestCheckDemandsTheTransformation(t *testing.T) {
	load := workload{messages: 10, size: 500, units: 3, transformed: true}
	output := func(secret string, selected bool) (q listedQueue) {
		for n, m := range backlog(load) {
			m.Body, _ = compress.Zstd.Compress(load.appendBody(nil, n, secret))
			if m.ContentEncoding = "zstd"; !selected || load.wanted(n) {
				q.messages = append(q.messages, m)
			}
		}
		return q
	}
	if err := check(t.Context(), output(hiddenSecret, true), load, true, load.arrivals(), false); err != nil {
		t.Error(err)
	}
	for name, q := range map[string]listedQueue{"not hidden": output(secret, true), "not selected": output(hiddenSecret, false), "untouched": {messages: backlog(load)}} {
		if err := check(t.Context(), q, load, true, load.arrivals(), false); !errors.Is(err, errChanged) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestStartUpIsNotMeasured(t *testing.T) {
	began := time.Now()
	first := sample{count: 500, at: began.Add(time.Hour), ownCPU: time.Minute, brokerCPU: time.Minute}
	last := sample{count: 2500, at: first.at.Add(2 * time.Second), ownCPU: time.Minute + time.Second, brokerCPU: time.Minute + 4*time.Second}
	if got, want := measureBetween(first, last, workload{messages: 2500}), (measurement{perSecond: 1000, ownMicros: 500, brokerMicros: 2000}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestVerdictsAndChart(t *testing.T) {
	rows, err := chooseRows(parseOptions(strings.Fields("-row rabbit-rabbit")))
	if err != nil {
		t.Fatal(err)
	}
	results := []result{{rows[0], map[string][]measurement{
		"router":       {{perSecond: 900, ownMicros: 4}, {perSecond: 200, ownMicros: 4}, {perSecond: 100, ownMicros: 4}},
		"shovel":       {{perSecond: 400}},
		"shovel-apart": {{perSecond: 100, ownMicros: 10}},
	}}}
	var out bytes.Buffer
	if err := printTargets(&out, results); err != nil {
		t.Fatal(err)
	}
	const want = "path contender figure target ours theirs ratio verdict " +
		"RabbitMQ to RabbitMQ router msg/s at least 1x shovel 200 400 0.50 missed " +
		"RabbitMQ to RabbitMQ router own CPU at most 0.5x shovel-apart 4.0 10.0 0.40 met"
	if got := strings.Join(strings.Fields(out.String()), " "); got != want {
		t.Errorf("got:\n%s", &out)
	}

	var svg struct {
		Texts []string `xml:"text"`
	}
	if err := xml.Unmarshal(chart(results), &svg); err != nil || !strings.HasSuffix(strings.Join(svg.Texts, " "), "router 200 shovel 400 shovel-apart 100") {
		t.Errorf("the chart has %q (%v)", svg.Texts, err)
	}
}
