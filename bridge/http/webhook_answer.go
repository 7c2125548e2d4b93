package http

import (
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
)

func isRedirect(status int) bool { return status/100 == 3 }

// waitStatus are the 4xx that say nothing against the message: they would meet any other too.
var waitStatus = []int{401, 402, 403, 404, 405, 407, 408, 410, 421, 423, 425, 426, 429}

func (c *caller) judge(status int) bridge.Result {
	switch {
	case slices.Contains(c.options.RefuseStatus, status):
		return bridge.Result{Outcome: bridge.Refused}
	case status/100 == 2, slices.Contains(c.options.AcceptStatus, status) && !isRedirect(status):
		return bridge.Result{Outcome: bridge.Accepted}
	case status/100 == 4 && !slices.Contains(waitStatus, status):
		return bridge.Result{Outcome: bridge.Refused}
	default:
		return bridge.Result{Outcome: bridge.TryLater, Suspect: status == http.StatusInternalServerError}
	}
}

func retryAfter(text string) time.Duration {
	if seconds, err := strconv.ParseUint(text, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if at, err := http.ParseTime(text); err == nil {
		return max(time.Until(at), 0)
	}
	return 0
}

// redact hides the secrets of a request in an answer that quotes them.
func (c *caller) redact(text string) string {
	// Anything shorter would hide ordinary words, and is no secret.
	const shortest = 4
	address := c.endpoint.URL
	login := &http.Request{Header: http.Header{}}
	login.SetBasicAuth(c.endpoint.Username, string(c.endpoint.Password))
	secrets := []string{strings.TrimPrefix(login.Header.Get("Authorization"), "Basic "), address.Path, address.EscapedPath()}
	for _, value := range c.options.Headers {
		secrets = append(secrets, strings.Fields(value)...)
	}
	for _, values := range address.Query() {
		secrets = append(secrets, values...)
	}
	secrets = append(secrets, strings.FieldsFunc(address.RawQuery, func(r rune) bool { return r == '&' || r == '=' })...)
	secrets = slices.DeleteFunc(secrets, func(secret string) bool { return len(secret) < shortest })
	if c.endpoint.Password != "" {
		secrets = append(secrets, string(c.endpoint.Password))
	}
	slices.SortFunc(secrets, func(a, b string) int { return len(b) - len(a) })
	for _, secret := range secrets {
		text = strings.ReplaceAll(text, secret, bridge.Secret(secret).String())
	}
	return text
}

func excerpt(text io.Reader) string {
	start, _ := io.ReadAll(io.LimitReader(text, excerptBytes)) // as much as there is
	return strings.TrimSpace(strings.ToValidUTF8(string(start), ""))
}
