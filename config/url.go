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

// ParseBrokerURL reads a broker's URL into a Broker that has nothing else set.
// An error never quotes the text, which may hold a password.
func ParseBrokerURL(text string) (*Broker, error) {
	schemes := slices.Sorted(maps.Keys(protocolOfScheme))
	scheme, rest, found := strings.Cut(strings.TrimSpace(text), "://")
	if !found {
		return nil, fmt.Errorf("it must start with a scheme, as in nats://host:4222; the schemes are %s", strings.Join(schemes, ", "))
	}
	scheme = strings.ToLower(scheme)
	broker := &Broker{Protocol: protocolOfScheme[scheme]}
	if broker.Protocol == "" {
		return nil, fmt.Errorf("the scheme is not known. %s", strings.TrimSuffix(Suggest(scheme, schemes), "."))
	}

	// The login runs to the last @. net/url would stop at a / ? or # in the
	// password, and take part of it for the host.
	// A webhook's path may have an @ of its own.
	beforePath := rest
	if broker.Protocol == HTTP {
		beforePath, _, _ = strings.Cut(rest, "/")
	}
	if at := strings.LastIndexByte(beforePath, '@'); at >= 0 {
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
