package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
)

// object is a piece of Bento's config, which is written as JSON.
type object = map[string]any

// bentoSettings are what Bento's guide to performance says to tune.
type bentoSettings struct {
	// inFlight is the output's max_in_flight, and copies how many such outputs share the work.
	inFlight, copies int
	// batch, if set, groups messages at the input.
	batch int
	// lanes, if set, keeps order: each unit always goes to the same one of this many
	// outputs, which have one send in flight each.
	lanes int
	// buffered puts the SQLite buffer in the way.
	buffered bool
	// wasm runs the guest, and sends the ID that it finds as the Nats-Msg-Id. So a guest
	// that did not work would show as loss.
	wasm bool
	// oneThread runs the processors on one thread, instead of one for each core.
	oneThread bool
}

// bentoWindow is the source's prefetch, the same as the relay's.
const bentoWindow = relayWindow

var (
	fastestBento = bento("bento", bentoSettings{inFlight: 256}, bentoSettings{inFlight: 1024}, bentoSettings{inFlight: 256, copies: 2})
	orderedBento = bento("bento-ordered", inLanes(16, 256), inLanes(32, 1024), inLanes(64, 1024))
	// The buffer has a row for each batch, and sorts its rows for each read. With no batches it all but stops on a backlog.
	bufferingBento = bento("bento", bentoSettings{buffered: true, inFlight: 1024, batch: 256}, bentoSettings{buffered: true, inFlight: 1024, batch: 1024})
	wasmBento      = bento("bento", bentoSettings{wasm: true, inFlight: 256}, bentoSettings{wasm: true, inFlight: 1024},
		bentoSettings{wasm: true, inFlight: 256, oneThread: true})
	transformingBento = bento("bento", bentoSettings{inFlight: 64}, bentoSettings{inFlight: 1024})
)

func inLanes(lanes, batch int) bentoSettings {
	return bentoSettings{lanes: lanes, batch: batch, inFlight: 1, oneThread: true}
}

func (s bentoSettings) String() string {
	text := fmt.Sprintf("max_in_flight %d", s.inFlight)
	add := func(applies bool, words string) {
		if applies {
			text += ", " + words
		}
	}
	add(s.copies > 0, fmt.Sprintf("%d outputs", s.copies))
	add(s.lanes > 0, fmt.Sprintf("%d lanes", s.lanes))
	add(s.batch > 0, fmt.Sprintf("batches of %d", s.batch))
	add(s.oneThread, "one thread")
	return text
}

func bento(name string, candidates ...bentoSettings) contender {
	c := contender{name: name, isBento: true, unordered: candidates[0].lanes == 0, hasStore: candidates[0].buffered}
	for _, settings := range candidates {
		c.setups = append(c.setups, setup{settings.String(), settings.start})
	}
	return c
}

func (s bentoSettings) start(ctx context.Context, j *job) (*worker, error) {
	if s.wasm {
		if err := buildGuest(ctx, j.dir); err != nil {
			return nil, err
		}
	}
	text, err := json.Marshal(s.config(j))
	if err != nil {
		return nil, err
	}
	config := filepath.Join(j.dir, "bento.yaml")
	if err := os.WriteFile(config, text, 0o600); err != nil {
		return nil, err
	}
	return startProcess(j.lab.bento, "-c", config)
}

func (s bentoSettings) config(j *job) object {
	config := object{
		"http": object{"enabled": false}, "metrics": object{"none": object{}}, "logger": object{"level": "warn"},
		"input": s.input(j.from), "output": s.outputs(j),
	}
	if s.buffered {
		config["buffer"] = object{"sqlite": object{"path": filepath.Join(j.dir, "buffer.db")}}
	}
	if processors := s.processors(j); len(processors) > 0 {
		threads := -1
		if s.oneThread {
			threads = 1
		}
		config["pipeline"] = object{"threads": threads, "processors": processors}
	}
	return config
}

func (s bentoSettings) processors(j *job) []object {
	switch {
	case s.wasm:
		return []object{{"wasm": object{"module_path": filepath.Join(j.dir, guestFile)}}}
	case s.lanes > 0:
		return []object{{"mutation": fmt.Sprintf(`meta lane = %s.hash("xxhash64").string().slice(-6).number() %% %d`, bentoUnit(j.from), s.lanes)}}
	case j.load.transformed:
		return []object{
			{"mutation": fmt.Sprintf(`if @%s != "EU" { root = deleted() } else { root.secret = %q }`, regionProperty, hiddenSecret)},
			{"compress": object{"algorithm": "zstd", "level": 1}}, // the fastest, as the router's is
		}
	}
	return nil
}

func (s bentoSettings) outputs(j *job) object {
	switch {
	case s.copies > 0:
		return object{"broker": object{"copies": s.copies, "pattern": "greedy", "outputs": []object{s.output(j)}}}
	case s.lanes > 0:
		var cases []object
		for lane := range s.lanes {
			cases = append(cases, object{"check": fmt.Sprintf("@lane == %d", lane), "output": s.output(j)})
		}
		return object{"switch": object{"cases": cases}}
	}
	return s.output(j)
}

// Bento speaks AMQP 0-9-1 to RabbitMQ: its AMQP 1.0 input hides the group ID, and
// that output cannot send a durable message. RabbitMQ shows the group ID as the app ID.
func bentoUnit(from place) string {
	if from.isStream() {
		return "@" + unitHeader
	}
	return "@amqp_app_id"
}

func (s bentoSettings) input(from place) object {
	input := object{"amqp_0_9": object{"urls": []string{from.login()}, "queue": from.name, "prefetch_count": bentoWindow}}
	if from.isStream() {
		input = object{"nats_jetstream": object{"urls": []string{from.login()}, "subject": from.name, "durable": "bento", "max_ack_pending": bentoWindow}}
	}
	if s.batch > 0 {
		return object{"batched": object{"child": input, "policy": object{"count": s.batch, "period": "10ms"}}}
	}
	return input
}

func (s bentoSettings) output(j *job) object {
	unit := "${! " + bentoUnit(j.from) + " }"
	if !j.to.isStream() {
		return object{"amqp_0_9": object{
			"urls": []string{j.to.login()}, "exchange": "", "key": j.to.name, "persistent": true, "app_id": unit,
			"max_in_flight": s.inFlight, "metadata": object{"exclude_prefixes": []string{""}},
		}}
	}
	headers := object{unitHeader: unit}
	if j.load.transformed {
		headers["Content-Encoding"], headers[regionProperty] = "zstd", "${! @"+regionProperty+" }"
	}
	if s.wasm {
		headers["Nats-Msg-Id"] = "${! @id }"
	}
	return object{"nats_jetstream": object{"urls": []string{j.to.login()}, "subject": j.to.name, "headers": headers, "max_in_flight": s.inFlight}}
}
