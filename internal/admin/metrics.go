package admin

import (
	"log/slog"
	"net/http"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/wasmrouter/wasmrouter/router"
)

// mostScrapes bounds the work that clients with no token can have under way.
const mostScrapes = 8

func (a api) metricsHandler() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{a}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{
		ErrorHandling: promhttp.ContinueOnError, ErrorLog: slog.NewLogLogger(a.Logger.Handler(), slog.LevelWarn),
		MaxRequestsInFlight: mostScrapes,
		OfferedCompressions: []promhttp.Compression{promhttp.Identity, promhttp.Gzip}, // a zstd encoder takes megabytes
	})
}

// collector makes every metric from the status when it is scraped, so a message pays nothing for them.
type collector struct{ api api }

// Describe tells nothing in advance, since the routes change.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	var counters []FilterCounter
	if c.api.FilterCounters != nil {
		counters = c.api.FilterCounters()
	}
	collect(series{out: out}, c.api.status(c.api.Pipelines()), counters)
}

func collect(all series, status Status, counters []FilterCounter) {
	all.with("version", status.Version).gauge("build_info", "Always 1, with the version as a label.", 1)
	all.flag("config_reload_failed", "1 if the last reload was refused.", status.ReloadError != "")
	for _, route := range status.Routes {
		ofRoute := all.with("route", route.Name)
		collectRoute(ofRoute, route)
		if depth, known := status.SourceDepths[route.Name]; known {
			ofRoute.gauge("source_depth_messages", "Messages that the source's broker has yet to deliver.", float64(depth))
		}
		if len(route.Destinations) > 1 {
			collectDeadLetters(ofRoute.with("to", ""), route.DeadLettered)
		}
		for _, to := range route.Destinations {
			collectDestination(ofRoute.with("to", to.Name), to, status.Now)
		}
	}
	for _, counter := range counters {
		all.with("route", counter.Route).with("filter", counter.Filter).with("name", counter.Name).
			counter("filter_events_total", "A count that a filter keeps.", float64(counter.Value))
	}
}

func collectRoute(s series, route router.RouteStatus) {
	s.flag("route_ready", "1 if the route can take messages.", route.IsReady())
	s.flag("route_active", "1 if this replica reads the source or sends a partition.", route.Role == router.Active)
	s.flag("route_paused", "1 if the route is paused.", route.Paused != "")
	s.flag("source_connected", "1 if the source is attached.", route.Source.Connected)
	s.flag("source_window_full", "1 if the source can deliver no more until some messages are acknowledged.", route.WindowFull)
	s.gauge("source_unacknowledged_messages", "Messages taken and not yet acknowledged.", float64(route.Unacknowledged))
	s.gauge("source_unreadable_messages", "Messages that stay at the source because they cannot be read whole.", float64(route.Unreadable))
	s.flag("source_standstill", "1 if a failed message that no partition can take keeps all others at the source.", route.Standstill)
	s.counter("received_total", "Messages delivered by the source.", float64(route.Received))
	s.counter("dropped_total", "Messages dropped by selectors and filters.", float64(route.Dropped))
	s.counter("filter_seconds_total", "Time that the route has waited for its filters.", route.FilterTime.Seconds())
	if store := route.Store; store != nil {
		s.gauge("store_bytes", "Bytes that the route has in the store.", float64(store.Bytes))
		s.gauge("store_limit_bytes", "The route's quota in the store.", float64(store.MaxBytes))
		s.flag("store_full", "1 if the store takes nothing.", store.Full != "")
		s.counter("store_duplicates_total", "Messages left out as duplicates.", float64(store.Duplicates))
		s.counter("store_discarded_total", "Best-effort messages left out for lack of room.", float64(store.Discarded))
	}
	if roster := route.Roster; roster != nil {
		stranded := 0
		for _, entries := range route.Store.Stranded {
			stranded += entries
		}
		s.gauge("store_stranded_messages", "Stored messages for destinations that the config lacks.", float64(stranded))
		s.gauge("replicas", "Routers that share the route's store.", float64(len(roster.Replicas)))
		s.gauge("partitions", "Partitions that the route's store has.", float64(len(roster.Holders)))
		s.gauge("partitions_held", "Partitions that this replica sends.", float64(len(route.Partitions)))
	}
}

func collectDeadLetters(s series, count int64) {
	s.counter("dead_lettered_total", "Messages sent to the dead-letter queue.", float64(count))
}

func collectDestination(s series, to router.DestinationStatus, now time.Time) {
	if !to.Sink.Standby {
		s.flag("destination_connected", "1 if the destination is connected.", to.Sink.Connected)
	}
	s.flag("destination_paused", "1 if the destination is paused.", to.Paused)
	s.flag("destination_waiting", "1 if the destination is connected and not taking messages.", to.WaitReason != "")
	if to.DeadLetter != nil {
		s.flag("dead_letter_connected", "1 if the dead-letter queue is connected.", to.DeadLetter.Connected)
	}
	s.counter("sent_total", "Messages that the destination confirmed.", float64(to.Sent))
	collectDeadLetters(s, to.DeadLettered)
	s.counter("expired_total", "Messages that expired on the way.", float64(to.Expired))
	s.counter("looped_total", "Messages not sent because they had been on the topic before.", float64(to.Looped))
	s.counter("abandoned_total", "Doubtful sends that at-most-once did not repeat.", float64(to.Abandoned))
	s.counter("skipped_total", "Held messages that an operator discarded.", float64(to.Skipped))
	s.counter("compression_saved_bytes_total", "Bytes that compression has saved.", float64(to.BytesSaved))
	s.gauge("pending_messages", "Messages that have yet to arrive. With a store, its depth.", float64(to.Pending))
	s.gauge("held_units", "Units that wait behind a failed message.", float64(to.HeldUnits))
	var oldest time.Duration
	if !to.OldestAt.IsZero() {
		oldest = max(now.Sub(to.OldestAt), 0)
	}
	s.gauge("oldest_pending_age_seconds", "Time since the oldest pending message was taken, or 0.", oldest.Seconds())
	s.histogram("latency_seconds", "Time from taking a message to its confirm.", to.Latency)
}

// series writes metrics that share their labels.
type series struct {
	out            chan<- prometheus.Metric
	labels, values []string
}

func (s series) with(label, value string) series {
	if !utf8.ValidString(value) {
		value = strconv.Quote(value) // unlike a replacement character, this keeps two names apart
	}
	return series{out: s.out, labels: append([]string{label}, s.labels...), values: append([]string{value}, s.values...)}
}

func (s series) describe(name, help string) *prometheus.Desc {
	return prometheus.NewDesc("router_"+name, help, s.labels, nil)
}

func (s series) gauge(name, help string, value float64) {
	s.out <- prometheus.MustNewConstMetric(s.describe(name, help), prometheus.GaugeValue, value, s.values...)
}

func (s series) counter(name, help string, value float64) {
	s.out <- prometheus.MustNewConstMetric(s.describe(name, help), prometheus.CounterValue, value, s.values...)
}

func (s series) flag(name, help string, set bool) {
	value := 0.0
	if set {
		value = 1
	}
	s.gauge(name, help, value)
}

func (s series) histogram(name, help string, histogram router.Histogram) {
	buckets, count := make(map[float64]uint64, len(router.LatencyBounds)), uint64(0)
	for i, inBucket := range histogram.Counts {
		if count += inBucket; i < len(router.LatencyBounds) {
			buckets[float64(router.LatencyBounds[i])/1000] = count
		}
	}
	s.out <- prometheus.MustNewConstHistogram(s.describe(name, help), count, float64(histogram.SumMillis)/1000, buckets, s.values...)
}
