package config

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

var protocolOfScheme = map[string]Protocol{
	"amqp": AMQP, "amqps": AMQP,
	"stomp": STOMP, "stomp+ssl": STOMP,
	"nats": NATS, "tls": NATS,
	"http": HTTP, "https": HTTP,
}

const (
	openWire = "that scheme is ActiveMQ's OpenWire, which the router does not speak; use the broker's STOMP connector, as in stomp://host:61613 or stomp+ssl://, and a list of URLs for failover"
	t3       = "that scheme is WebLogic's T3, which is closed; let WebLogic's own bridge send to a broker that speaks AMQP 1.0 or STOMP"
)

// foreignSchemes are those that people bring from a JMS client, up to any : or +.
var foreignSchemes = map[string]string{"tcp": openWire, "ssl": openWire, "nio": openWire, "failover": openWire, "t3": t3, "t3s": t3}

// ParseBrokerURL reads a broker's URL into a Broker that has nothing else set.
// An error never quotes the text, which may hold a password.
func ParseBrokerURL(text string) (*Broker, error) {
	schemes := slices.Sorted(maps.Keys(protocolOfScheme))
	scheme, rest, found := strings.Cut(strings.TrimSpace(text), "://")
	scheme = strings.ToLower(scheme)
	if hint := foreignSchemes[scheme[:strings.IndexAny(scheme+":", ":+")]]; found && hint != "" {
		return nil, errors.New(hint)
	}
	if !found {
		return nil, fmt.Errorf("it must start with a scheme, as in nats://host:4222; the schemes are %s", strings.Join(schemes, ", "))
	}
	broker := &Broker{Protocol: protocolOfScheme[scheme]}
	if broker.Protocol == "" {
		return nil, fmt.Errorf("the scheme is not known. %s", strings.TrimSuffix(Suggest(scheme, schemes), "."))
	}

	at, err := loginEnd(broker.Protocol, rest)
	if err != nil {
		return nil, err
	}
	if at >= 0 {
		username, password, _ := strings.Cut(rest[:at], ":")
		var usernameErr, passwordErr error
		broker.Username, usernameErr = url.PathUnescape(username)
		broker.Password, passwordErr = url.PathUnescape(password)
		if usernameErr != nil || passwordErr != nil {
			return nil, errors.New("a % in its login must be written %25")
		}
		rest = rest[at+1:]
	}

	parsed, err := url.Parse(scheme + "://" + rest)
	if err != nil || parsed.Hostname() == "" || strings.Contains(parsed.Host, ",") {
		return nil, fmt.Errorf("it must have one host and perhaps a port, as in %s://host:1234; for several, give a list of URLs", scheme)
	}
	if _, err := strconv.ParseUint(parsed.Port(), 10, 16); err != nil && parsed.Port() != "" {
		return nil, errors.New("its port must be at most 65535")
	}
	if parsed.RawQuery != "" && broker.Protocol != HTTP || parsed.Fragment != "" {
		return nil, errors.New("it takes no options after a ? or #")
	}
	parsed.Host = strings.ToLower(parsed.Host)
	broker.URL = parsed
	return broker, nil
}

// loginEnd finds the @ that ends the login in what follows a scheme, or -1. That is the last
// one: net/url would stop at a / ? or # in the password, and take part of it for the host.
// But a webhook's path or query may have an @ of its own.
func loginEnd(protocol Protocol, rest string) (int, error) {
	last, path := strings.LastIndexByte(rest, '@'), strings.IndexAny(rest, "/?#")
	if protocol != HTTP || path < 0 || last < path {
		return last, nil
	}
	switch before, err := url.Parse("http://" + rest[:path]); {
	case !strings.Contains(rest[:path], ":") || err == nil && isLoopback(before.Hostname()):
		return strings.LastIndexByte(rest[:path], '@'), nil
	case err != nil && strings.Count(rest[path:], "@") == 1:
		return last, nil
	}
	return 0, errors.New("its last @ may end a login or be part of the path; give the login as username and password, or write the @ of a path as %40")
}

func isLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && address.IsLoopback()
}

// sentence makes an error's text stand by itself.
func sentence(err error) string {
	text := err.Error()
	if !strings.HasSuffix(text, "?") {
		text += "."
	}
	return strings.ToUpper(text[:1]) + text[1:]
}
