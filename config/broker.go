package config

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"
)

func (d *decoder) broker(b *block) *Broker {
	defer b.close()
	b.holdsSecrets = true

	role := b.oneOf("url", "listen")
	broker := b.urls(role)
	broker.Name, broker.Range, broker.Listen = b.label, b.header, role == "listen"
	b.login("username", &broker.Username)
	b.login("password", &broker.Password)
	b.security(broker)
	b.httpSettings(broker)
	broker.Timeout = b.duration("timeout")
	broker.DuplicateWindow = b.duration("duplicate_window")
	if broker.Protocol != AMQP && broker.Protocol != "" {
		b.refuse("duplicate_window", "Only an AMQP broker needs to be told. Remove it.")
	}
	// Nobody else is going to make the streams of the router's own server.
	broker.Create = b.flag("create") || broker.Listen && !b.has("create")

	if broker.Listen {
		d.listener(b, broker)
	} else {
		b.refuse("dir", "It is where a broker that the router serves keeps its data. Use it with listen, or remove it.")
	}
	for _, inner := range b.labelled("stream", "") {
		broker.Streams = append(broker.Streams, stream(inner))
		if broker.Protocol != NATS && broker.Protocol != "" {
			b.problem(inner.header, "A stream on a broker that is not NATS", "Only JetStream has streams. Remove the block.")
		} else if !broker.Create && !b.has("create") {
			b.problem(inner.header, "A stream that is never created", "The block says how to create the stream. Add create = true to the broker.")
		}
	}
	if broker.Listen {
		b.note("max_message_size", fmt.Append(nil, d.config.MaxMessageSize))
	}
	broker.Digest = b.digest()
	return broker
}

// urls reads one URL, or for url a list of them.
func (b *block) urls(name string) *Broker {
	var first *Broker
	for _, text := range b.oneOrMore(name) {
		next, err := ParseBrokerURL(b.exactly(text))
		switch {
		case err != nil:
			b.invalid(name, sentence(err))
		case first == nil:
			first = next
		case name == "listen":
			b.invalid(name, "It must be one address.")
		case next.Protocol != first.Protocol:
			b.invalid(name, "The URLs of one broker must have one protocol.")
		case next.Username+next.Password != "" && (next.Username != first.Username || next.Password != first.Password):
			b.invalid(name, "The URLs of one broker have one login. Give it as username and password.")
		default:
			first.Fallbacks = append(first.Fallbacks, next.URL)
		}
	}
	return cmp.Or(first, &Broker{})
}

// login reads an attribute that the URL may have given already.
func (b *block) login(name string, value *string) {
	if text, ok := b.text(name); ok {
		if *value != "" {
			b.problem(b.body.Attributes[name].NameRange, fmt.Sprintf("The %s of %s is given twice", name, b.title), "Remove it from the URL.")
		}
		*value = b.exactly(text)
	}
}

// exactly is a login or URL as it was given.
func (b *block) exactly(text string) string {
	text = b.spellings.asGiven(text)
	b.note("as given", []byte(text))
	return text
}

func (d *decoder) listener(b *block, broker *Broker) {
	if dir := b.name("dir"); dir != "" {
		broker.Dir = d.path(dir)
		if store := d.config.Store; store != nil && store.Dir != "" && (isWithin(broker.Dir, store.Dir) || isWithin(store.Dir, broker.Dir)) {
			b.invalid("dir", `The store needs its folder to itself. Use two side by side, such as "data/broker" and "data/store".`)
		}
	} else if !b.has("dir") && broker.Protocol == NATS {
		b.lacks("dir", `Add dir = "data", the folder in which the broker keeps its messages.`)
	}
	if broker.URL == nil {
		return
	}
	const exposed = "Anyone on the network could read and send messages. Listen on 127.0.0.1, or "
	switch local := isLoopback(broker.URL.Hostname()); {
	case broker.URL.Scheme != "nats" && broker.Protocol != HTTP:
		b.invalid("listen", "The router can serve http://, https:// and nats://. To connect to a broker, use url.")
	case broker.URL.Scheme == "https" && (broker.TLS == nil || broker.TLS.Cert == ""):
		b.invalid("listen", "To serve https it needs tls { cert, key }.")
	case !local && broker.Protocol == HTTP && !b.has("token") && (broker.TLS == nil || broker.TLS.CA == ""):
		b.invalid("listen", exposed+"set a token, or demand client certificates with tls { ca }.")
	case !local && broker.Protocol == NATS && (broker.Username == "" || broker.Password == ""):
		b.invalid("listen", exposed+"set username and password.")
	}
	for _, other := range d.config.Brokers {
		switch {
		case !other.Listen || other.URL == nil:
		case broker.Dir != "" && other.Dir == broker.Dir:
			b.invalid("dir", fmt.Sprintf("broker %q has that folder. Give each its own.", other.Name))
		case other.URL.Host == broker.URL.Host && broker.URL.Port() != "0":
			b.invalid("listen", fmt.Sprintf("broker %q listens there. Give each a port of its own.", other.Name))
		}
	}
}

func isWithin(path, dir string) bool {
	relative, err := filepath.Rel(dir, path)
	return err == nil && filepath.IsLocal(relative)
}

func stream(b *block) Stream {
	defer b.close()
	stream := Stream{
		Name: b.name("name"), Subjects: b.names("subjects"), Replicas: b.integer("replicas", 1, 5),
		Retention: choice(b, "retention", "limits", "interest", "workqueue"),
	}
	b.oneOf("name")
	b.oneOf("subjects")
	if strings.ContainsAny(stream.Name, ` .*>/\`) {
		b.invalid("name", `A stream's name can have no space and none of . * > / \.`)
	}
	return stream
}
