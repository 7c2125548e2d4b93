package bridge

import (
	"cmp"
	"crypto/tls"
	"net/url"
	"time"
)

// DefaultTimeout is an endpoint's timeout unless it sets one.
const DefaultTimeout = 30 * time.Second

// Endpoint is how to reach a broker and log in.
type Endpoint struct {
	// URL has a lower-case scheme and no user information.
	URL      *url.URL
	Username string
	Password Secret
	// TLS serves the schemes that encrypt. It is called for each connection, so that
	// certificates can change. If it is nil, the system's roots verify the broker.
	// With a client certificate and no password, the login is SASL EXTERNAL.
	TLS func() (*tls.Config, error)
	// Credentials is the path of a NATS .creds file, which is read for each connection.
	Credentials string

	// Timeout is how long a connection may be silent before it counts as dead.
	// Zero means [DefaultTimeout].
	Timeout time.Duration

	// DuplicateWindow, if set, says that an AMQP broker drops a message whose ID
	// for duplicate detection it has seen within this time.
	DuplicateWindow time.Duration

	// Create declares a missing queue or stream, durable, instead of failing.
	Create bool
	// Streams say how Create declares JetStream streams. A subject that none of
	// them covers gets a work-queue stream of its own, which frees a message once
	// it is acknowledged, as a queue does.
	Streams []Stream
}

// SilenceLimit is the endpoint's timeout, with the default applied.
func (e Endpoint) SilenceLimit() time.Duration { return cmp.Or(e.Timeout, DefaultTimeout) }

// Stream describes a JetStream stream to declare.
type Stream struct {
	Name     string
	Subjects []string
	// Replicas is 1 if zero.
	Replicas int
	// Retention is "limits", "interest" or "workqueue". Empty means "limits",
	// as it does in NATS.
	Retention string
}

// Secret is text that must not be shown. It prints as a placeholder, and only
// a conversion to string reveals it.
type Secret string

const redacted = "(hidden)"

func (Secret) String() string               { return redacted }
func (Secret) GoString() string             { return redacted }
func (Secret) MarshalText() ([]byte, error) { return []byte(redacted), nil }
