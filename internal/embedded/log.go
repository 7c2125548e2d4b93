package embedded

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
)

// serverLog passes on what an operator must see. It is also the only way to
// learn why a start failed: the server reports that by calling Fatalf.
type serverLog struct {
	logger  *slog.Logger
	started atomic.Bool
	fatal   atomic.Pointer[string]
}

func (l *serverLog) firstFatal() error {
	if text := l.fatal.Load(); text != nil {
		return errors.New(*text)
	}
	return nil
}

func (l *serverLog) Fatalf(format string, args ...any) {
	if l.started.Load() {
		l.Errorf(format, args...)
		return
	}
	l.fatal.CompareAndSwap(nil, new(fmt.Sprintf(format, args...)))
}

func (l *serverLog) Errorf(format string, args ...any)  { l.log(slog.LevelError, format, args) }
func (l *serverLog) Noticef(format string, args ...any) { l.log(slog.LevelDebug, format, args) }
func (l *serverLog) Debugf(string, ...any)              {}
func (l *serverLog) Tracef(string, ...any)              {}

// settingWarnings are about settings that the router chose, so a user could do
// nothing about them.
var settingWarnings = map[string]bool{
	"Maximum payloads over %v are generally discouraged and could lead to poor performance": true,
	"Plaintext passwords detected, use nkeys or bcrypt":                                     true,
}

func (l *serverLog) Warnf(format string, args ...any) {
	if !settingWarnings[format] {
		l.log(slog.LevelWarn, format, args)
	}
}

func (l *serverLog) log(level slog.Level, format string, args []any) {
	l.logger.Log(context.Background(), level, "embedded NATS server", "says", fmt.Sprintf(format, args...))
}
