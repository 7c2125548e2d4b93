package admin

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/wasmrouter/wasmrouter/message"
	"github.com/wasmrouter/wasmrouter/router"
	"github.com/wasmrouter/wasmrouter/selector"
)

const (
	// DefaultHeldLimit is how many held units a listing has unless it asks for more.
	DefaultHeldLimit   = 100
	largestHeldLimit   = 100_000
	replayWriteTimeout = 10 * time.Second
)

// Status is the answer to status, pause and resume.
type Status struct {
	Routes []router.RouteStatus `json:"routes"`
	// SourceDepths is how many messages wait at each route's source, where the broker tells.
	SourceDepths map[string]int64 `json:"source_depths"`
	Troubles     []Trouble        `json:"troubles"`
	// ReloadError is why the last reload was refused.
	ReloadError string `json:"reload_error,omitempty"`
	Version     string `json:"version"`
	// Now is the router's clock, by which ages are reckoned.
	Now time.Time `json:"now"`
}

// Held is the answer to the calls about held units.
type Held struct {
	Units []router.HeldUnit `json:"units"`
	// Queries, in a listing, name each unit for show, retry and skip. They keep
	// the bytes of a name that is not UTF-8, which JSON cannot.
	Queries []string `json:"queries,omitempty"`
	// Elsewhere, in a listing, names the replicas that have the routes' other partitions.
	Elsewhere []string `json:"elsewhere,omitempty"`
}

// replayLine is one line of the answer to replay: letters, then the result.
type replayLine struct {
	Letter *message.Message     `json:"letter,omitempty"`
	Result *router.ReplayResult `json:"result,omitempty"`
	failure
}

type failure struct {
	Error string `json:"error,omitempty"`
}

var errBadRequest = errors.New("bad request")

type api struct {
	Options
	depths *sourceDepths
}

func (a api) handler() http.Handler {
	mux := http.NewServeMux()
	handle := func(pattern string, handler http.HandlerFunc, parameters ...string) {
		mux.Handle(pattern, taking(handler, append(parameters, "route")...))
	}
	handle("GET /api/status", answer(a.statusAfter(func(*router.Pipeline, string) error { return nil })))
	handle("POST /api/pause", answer(a.statusAfter((*router.Pipeline).Pause)), "to")
	handle("POST /api/resume", answer(a.statusAfter((*router.Pipeline).Resume)), "to")
	handle("GET /api/held", answer(a.listHeld), "to", "limit")
	handle("POST /api/held/retry-all", answer(a.retryAll), "to", "resend_doubts")
	handle("GET /api/held/show", answer(a.onUnit(func(_ *http.Request, p *router.Pipeline, to, unit string) ([]router.HeldUnit, error) {
		return p.HeldMessages(to, unit)
	})), "to", "unit")
	handle("POST /api/held/retry", answer(a.onUnit(func(_ *http.Request, p *router.Pipeline, to, unit string) ([]router.HeldUnit, error) {
		return p.Retry(to, unit)
	})), "to", "unit")
	handle("POST /api/held/skip", answer(a.onUnit(func(r *http.Request, p *router.Pipeline, to, unit string) ([]router.HeldUnit, error) {
		return p.Skip(r.Context(), to, unit)
	})), "to", "unit")
	handle("POST /api/replay", a.replay, "select", "count", "dry_run")
	return mux
}

func answer[Answer any](call func(*http.Request) (Answer, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if result, err := call(r); err != nil {
			respondError(w, err)
		} else {
			respond(w, http.StatusOK, result)
		}
	}
}

func respondError(w http.ResponseWriter, err error) {
	status := http.StatusConflict
	if errors.Is(err, router.ErrNotFound) {
		status = http.StatusNotFound
	} else if errors.Is(err, errBadRequest) {
		status = http.StatusBadRequest
	}
	respond(w, status, failure{Error: err.Error()})
}

func respond[Body any](w http.ResponseWriter, status int, body Body) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // only the client can make this fail
}

// chosen is the route that the query names, or each instance of the block that
// it names, or every route if it names none.
func (a api) chosen(query url.Values) ([]*router.Pipeline, error) {
	all, name := a.Pipelines(), query.Get("route")
	if name == "" && query.Get("to") != "" {
		return nil, fmt.Errorf("%w: a destination needs its route", errBadRequest)
	} else if name == "" {
		return all, nil
	}
	var names []string
	var instances []*router.Pipeline
	for _, pipeline := range all {
		if pipeline.Name() == name {
			return []*router.Pipeline{pipeline}, nil
		}
		if strings.HasPrefix(pipeline.Name(), name+"/") {
			instances = append(instances, pipeline)
		}
		names = append(names, pipeline.Name())
	}
	if instances == nil {
		return nil, fmt.Errorf("%w: there is no route %.200q, only %.500s", router.ErrNotFound, name, fmt.Sprintf("%q", names))
	}
	return instances, nil
}

func (a api) one(query url.Values) (*router.Pipeline, error) {
	if query.Get("route") == "" {
		return nil, fmt.Errorf("%w: name a route", errBadRequest)
	}
	chosen, err := a.chosen(query)
	if err != nil {
		return nil, err
	}
	if len(chosen) > 1 {
		return nil, fmt.Errorf("%w: name one of the block's routes, such as %q", errBadRequest, chosen[0].Name())
	}
	return chosen[0], nil
}

func (a api) statusAfter(act func(pipeline *router.Pipeline, destination string) error) func(*http.Request) (Status, error) {
	return func(r *http.Request) (Status, error) {
		chosen, err := a.chosen(r.URL.Query())
		for _, pipeline := range chosen {
			err = cmp.Or(err, act(pipeline, r.URL.Query().Get("to")))
		}
		return a.status(chosen), err
	}
}

func (a api) status(pipelines []*router.Pipeline) Status {
	status := Status{Routes: []router.RouteStatus{}, Troubles: []Trouble{}, Version: a.Version, Now: time.Now()}
	var attached []*router.Pipeline
	for _, pipeline := range pipelines {
		route := pipeline.Status()
		status.Routes, status.Troubles = append(status.Routes, route), append(status.Troubles, TroublesOf(route)...)
		if route.Source.Connected {
			attached = append(attached, pipeline)
		}
	}
	status.SourceDepths = readDepths(a.depths, attached)
	if a.ReloadError != nil {
		if err := a.ReloadError(); err != nil {
			status.ReloadError = err.Error()
		}
	}
	return status
}

func (a api) retryAll(r *http.Request) (Status, error) {
	return a.statusAfter(func(pipeline *router.Pipeline, destination string) error {
		return pipeline.RetryAll(destination, r.URL.Query().Get("resend_doubts") == "true")
	})(r)
}

func (a api) listHeld(r *http.Request) (Held, error) {
	query, held := r.URL.Query(), Held{Units: []router.HeldUnit{}}
	limit, err := number(query, "limit", largestHeldLimit)
	if err != nil {
		return held, err
	}
	chosen, err := a.chosen(query)
	for _, pipeline := range chosen {
		units, listErr := pipeline.Held(query.Get("to"), cmp.Or(limit, DefaultHeldLimit)-len(held.Units))
		held.Units, err = append(held.Units, units...), cmp.Or(err, listErr)
		held.Elsewhere = append(held.Elsewhere, pipeline.Roster().Others()...)
	}
	slices.Sort(held.Elsewhere)
	held.Elsewhere = slices.Compact(held.Elsewhere)
	for _, unit := range held.Units {
		held.Queries = append(held.Queries, url.Values{"route": {unit.Route}, "to": {unit.Destination}, "unit": {unit.Unit}}.Encode())
	}
	return held, err
}

func (a api) onUnit(act func(r *http.Request, pipeline *router.Pipeline, to, unit string) ([]router.HeldUnit, error)) func(*http.Request) (Held, error) {
	return func(r *http.Request) (Held, error) {
		query := r.URL.Query()
		pipeline, err := a.one(query)
		if err != nil {
			return Held{}, err
		}
		units, err := act(r, pipeline, query.Get("to"), query.Get("unit"))
		return Held{Units: units}, err
	}
}

func (a api) replay(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	options := router.ReplayOptions{DryRun: query.Get("dry_run") == "true"}
	pipeline, err := a.one(query)
	if err == nil {
		options.Count, err = number(query, "count", 1<<31-1)
	}
	if err == nil && query.Has("select") {
		if options.Select, err = selector.Parse(query.Get("select")); err != nil {
			err = fmt.Errorf("%w: %w", errBadRequest, err)
		}
	}
	if err != nil {
		respondError(w, err)
		return
	}

	w.Header().Set("Content-Type", "application/jsonl")
	lines := json.NewEncoder(w)
	write := func(line replayLine) {
		// A client that stops reading must not keep the route from stopping. A failed write ends the request's context.
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(replayWriteTimeout))
		_ = lines.Encode(line)
	}
	if options.DryRun {
		options.Chosen = func(letter *message.Message) { write(replayLine{Letter: letter}) }
	}
	result, err := pipeline.Replay(r.Context(), options)
	last := replayLine{Result: &result}
	if err != nil {
		last.Error = err.Error()
	}
	write(last)
}
