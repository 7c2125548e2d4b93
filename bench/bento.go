package main

import (
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// object is a piece of Bento's config, which is written as JSON.
type object = map[string]any

// bentoSettings are what Bento's guide to performance says to tune.
type bentoSettings struct {
	// window is the source's prefetch, and inFlight the max_in_flight of each output.
	window, inFlight int
	// batch, if set, groups messages at the input.
	batch int
	// lanes, if set, keeps order: each unit always goes to the same one of this many
	// outputs, which have one send in flight each.
	lanes      int
	processors []object
	buffered   bool
	// wasm runs the guest, and sends the ID that it finds as the Nats-Msg-Id. So a guest
	// that did not work would show as loss.
	wasm bool
}

var (
	fastestBento   = bento("bento", bentoSettings{window: 4096, inFlight: 1024})
	orderedBento   = bento("bento-ordered", bentoSettings{window: 4096, inFlight: 1, batch: 256, lanes: 16})
	bufferingBento = bento("bento", bentoSettings{window: 4096, inFlight: 1024, batch: 256, buffered: true})
	wasmBento      = bento("bento", bentoSettings{window: 4096, inFlight: 1024, wasm: true})

	transformingBento = bento("bento", bentoSettings{window: 4096, inFlight: 1024, processors: []object{
		{"mutation": fmt.Sprintf(`if @%s != "EU" { root = deleted() } else { root.secret = %q }`, regionProperty, hiddenSecret)},
		{"compress": object{"algorithm": "zstd", "level": 1}},
	}})
)

func bento(name string, settings bentoSettings) contender {
	return contender{name: name, isBento: true, unordered: settings.lanes == 0, start: func(ctx context.Context, j *job) (*worker, error) {
		if settings.wasm {
			if err := buildGuest(ctx, j.dir); err != nil {
				return nil, err
			}
		}
		text, err := json.Marshal(settings.config(j))
		if err != nil {
			return nil, err
		}
		config := filepath.Join(j.dir, "bento.yaml")
		if err := os.WriteFile(config, text, 0o600); err != nil {
			return nil, err
		}
		return startProcess(j.lab.bento, "-c", config)
	}}
}

func (s bentoSettings) config(j *job) object {
	config := object{
		"http": object{"enabled": false}, "metrics": object{"none": object{}}, "logger": object{"level": "warn"},
		"input": s.input(j.from), "output": s.output(j),
	}
	processors, threads := s.processors, -1 // one for each core
	if s.wasm {
		processors = []object{{"wasm": object{"module_path": filepath.Join(j.dir, guestFile)}}}
	}
	if s.buffered {
		config["buffer"] = object{"sqlite": object{"path": filepath.Join(j.dir, "buffer.db")}}
	}
	if s.lanes > 0 {
		threads = 1
		processors = []object{{"mutation": fmt.Sprintf(`meta lane = %s.hash("xxhash64").string().slice(-6).number() %% %d`, bentoUnit(j.from), s.lanes)}}
		var cases []object
		for lane := range s.lanes {
			cases = append(cases, object{"check": fmt.Sprintf("@lane == %d", lane), "output": s.output(j)})
		}
		config["output"] = object{"switch": object{"cases": cases}}
	}
	if len(processors) > 0 {
		config["pipeline"] = object{"threads": threads, "processors": processors}
	}
	return config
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
	input := object{"amqp_0_9": object{"urls": []string{from.login()}, "queue": from.name, "prefetch_count": s.window}}
	if from.isStream() {
		input = object{"nats_jetstream": object{"urls": []string{from.login()}, "subject": from.name, "durable": "bento", "max_ack_pending": s.window}}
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

const guestFile = "guest.wasm"

//go:embed guest.rs
var guestSource string

func buildGuest(ctx context.Context, dir string) error {
	command := exec.CommandContext(ctx, "rustc", "--edition=2021", "--target=wasm32-unknown-unknown", "--crate-type=cdylib",
		"-Copt-level=3", "-Cpanic=abort", "-Clto", "-Cstrip=symbols", "-Clink-arg=-zstack-size=65536", "-o", filepath.Join(dir, guestFile), "-")
	command.Stdin = strings.NewReader(guestSource)
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("building Bento's guest, which needs Rust for WebAssembly on the PATH: %w\n%s", err, output)
	}
	return nil
}
