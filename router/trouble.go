package router

import (
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"
)

// quietPeriod is how long the same kind of warning is not repeated.
const quietPeriod = 30 * time.Second

// mostExplanations is how many kinds of reason one outage may log out of turn.
const mostExplanations = 8

// throttle logs one kind of warning without flooding: the first at once, and
// then one in each quiet period, with a count of those left out.
type throttle struct {
	quietUntil time.Time
	leftOut    int
}

// warn reports whether it logged.
func (t *throttle) warn(logger *slog.Logger, text string, attributes ...any) bool {
	now := time.Now()
	if now.Before(t.quietUntil) {
		t.leftOut++
		return false
	}
	if t.leftOut > 0 {
		attributes = append(attributes, "more_since_last", t.leftOut)
	}
	t.quietUntil, t.leftOut = now.Add(quietPeriod), 0
	logger.Warn(text, attributes...)
	return true
}

// connection is the state of a route's connection to one place, for the log
// and the status. It is safe for concurrent use.
type connection struct {
	logger *slog.Logger

	mu       sync.Mutex
	status   ConnectionStatus
	warnings throttle
	// announce says that the log's last word is not that the connection is up.
	announce bool
	// explained has the kinds of reason that the log has given in this outage. A
	// new kind is logged at once: the broker is back, say, but a queue is missing.
	explained []string
}

func newConnection(logger *slog.Logger) *connection {
	return &connection{logger: logger, announce: true, status: ConnectionStatus{Reason: "connecting", Since: time.Now()}}
}

func (c *connection) up() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.status = ConnectionStatus{Connected: true, Since: time.Now()}
	if c.announce {
		c.logger.Info("connected")
		c.announce, c.explained = false, nil
	}
}

func (c *connection) down(reason error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.status.Connected {
		c.status = ConnectionStatus{Reason: reason.Error(), Since: time.Now()}
		c.announce = c.warnings.warn(c.logger, "connection lost; reconnecting", "reason", reason) || c.announce
		return
	}
	c.status.Standby, c.status.Reason = false, reason.Error()
	// Ports and durations differ from one attempt to the next.
	kind := strings.Join(strings.FieldsFunc(c.status.Reason, unicode.IsDigit), "")
	if len(c.explained) < mostExplanations && !slices.Contains(c.explained, kind) {
		c.explained, c.warnings.quietUntil = append(c.explained, kind), time.Time{}
	}
	c.warnings.warn(c.logger, "cannot connect; trying again", "reason", reason)
	c.announce = true
}

// standBy records that another reader has the source, which is no trouble.
func (c *connection) standBy(reason error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.status.Standby {
		c.logger.Info("standing by", "reason", reason)
	}
	c.status.Connected, c.status.Standby, c.status.Reason, c.announce = false, true, reason.Error(), true
}

// idle records why no connection is being attempted.
func (c *connection) idle(reason string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.status.Connected, c.status.Standby, c.status.Reason = false, false, reason
}

func (c *connection) snapshot() ConnectionStatus {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.status
}
