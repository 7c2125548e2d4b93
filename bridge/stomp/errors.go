package stomp

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-stomp/stomp/v3/frame"

	"github.com/wasmrouter/wasmrouter/bridge"
)

// brokerError is an ERROR frame. STOMP has no error codes, so its text is all
// that there is to go by.
type brokerError struct{ text string }

func newBrokerError(f *inbound, password bridge.Secret) *brokerError {
	hide := func(text string) string {
		if password == "" {
			return text
		}
		// A broker may quote the frame that it refuses.
		return strings.NewReplacer(string(password), password.String(),
			strings.ReplaceAll(string(password), `\`, `\\`), password.String()).Replace(text)
	}
	summary := hide(f.header(frame.Message))
	detail, _, _ := strings.Cut(hide(string(f.body)), "\n\tat ") // Java's stack trace follows.
	if !strings.Contains(detail, summary) {
		detail = summary + ": " + detail
	}
	return &brokerError{text: strings.TrimSuffix(strings.Join(strings.Fields(detail), " "), ":")}
}

func (e *brokerError) Error() string { return fmt.Sprintf("the broker said %.400q", e.text) }

// Is makes an ERROR about a queue that is not there a [bridge.ErrMissing].
func (e *brokerError) Is(target error) bool {
	return target == bridge.ErrMissing && brokerSaid(e, "no queue", "does not exist", "deleted destination")
}

// brokerSaid reports whether err is an ERROR frame with any of the phrases, which are in lower case.
func brokerSaid(err error, phrases ...string) bool {
	said, isFrame := errors.AsType[*brokerError](err)
	if !isFrame {
		return false
	}
	text := strings.ToLower(said.text)
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(text, phrase) })
}

// blamesSize reports whether err is an ERROR frame about the size of a message or frame.
func blamesSize(err error) bool {
	return brokerSaid(err, "message size", "frame size", "data length", "too large", "too big")
}

// isShutdown reports whether err is an ERROR frame from a broker that is stopping.
func isShutdown(err error) bool {
	return brokerSaid(err, "connection_forced", "stopped", "stopping", "shutdown", "shutting down")
}

// blamesMessage reports whether err is an ERROR frame that is not about the
// broker's own state, the queue's or the user's rights.
func blamesMessage(err error) bool {
	_, isFrame := errors.AsType[*brokerError](err)
	return blamesSize(err) || brokerSaid(err, "shortstr_overflow", "invalid message") || isFrame && !isShutdown(err) && !brokerSaid(err,
		// RabbitMQ
		"access_refused", "not_found", "inequivalent", "internal_error", "resource_", " died", "processing error",
		// ActiveMQ and Artemis
		"securityexception", "not authorized", "permission", "resourceallocation", "ioexception", "sqlexception", "xaexception",
		"does not exist", "deleted destination", " full",
	)
}
