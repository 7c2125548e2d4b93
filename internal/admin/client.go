package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/wasmrouter/wasmrouter/internal/userdir"
	"github.com/wasmrouter/wasmrouter/message"
	"github.com/wasmrouter/wasmrouter/router"
)

// TokenVariable is the environment variable from which the commands take a token.
const TokenVariable = "ROUTER_ADMIN_TOKEN"

// callTimeout bounds every call but a replay, which takes as long as it has letters.
const callTimeout = time.Minute

const healthTimeout = 5 * time.Second

// Client calls a router's admin API.
type Client struct {
	base  *url.URL
	token string
}

// NewClient is for the API at a URL, or at a host and port. With no token, it
// takes the one that a router on this machine generated.
func NewClient(address, token string) (*Client, error) {
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	base, err := url.Parse(strings.TrimSpace(address))
	if err != nil || base.Host == "" || base.User != nil {
		return nil, errors.New("the admin address must be a URL such as http://127.0.0.1:9797")
	}
	ip, _ := netip.ParseAddr(base.Hostname()) // a name gives the zero address, which is not local
	if token == "" && (strings.EqualFold(base.Hostname(), "localhost") || ip.IsLoopback() || ip.IsUnspecified()) {
		token, _ = userdir.Read(tokenFile(base.Port())...) // without one, the router's answer says what to do
	}
	return &Client{base: base, token: strings.TrimSpace(token)}, nil
}

// Call makes one call, and reads its answer.
func Call[Answer Status | Held](ctx context.Context, client *Client, method, path string, query url.Values) (answer Answer, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	err = client.do(ctx, method, path, query, func(body *json.Decoder) error { return body.Decode(&answer) })
	return answer, err
}

// Replay replays dead letters. A dry run gives each chosen letter to each.
func (c *Client) Replay(ctx context.Context, query url.Values, each func(*message.Message) error) (result router.ReplayResult, err error) {
	err = c.do(ctx, http.MethodPost, "replay", query, func(body *json.Decoder) error {
		for {
			var line replayLine
			if err := body.Decode(&line); err != nil {
				return fmt.Errorf("the answer was cut off: %w", err)
			}
			if line.Result == nil {
				if err := each(line.Letter); err != nil {
					return err
				}
				continue
			}
			if result = *line.Result; line.Error != "" {
				return errors.New(line.Error)
			}
			return nil
		}
	})
	return result, err
}

// PageURL opens the status page. The token is in the fragment, which a browser does not send.
func (c *Client) PageURL() string {
	return c.base.JoinPath("/").String() + "#" + url.Values{"token": {c.token}}.Encode()
}

// Health asks whether the router is alive or, with ready, whether it can take messages.
func (c *Client) Health(ctx context.Context, ready bool) error {
	ctx, cancel := context.WithTimeout(ctx, healthTimeout)
	defer cancel()
	path := "healthz"
	if ready {
		path = "readyz"
	}
	response, err := c.send(ctx, http.MethodGet, c.base.JoinPath(path))
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, 1<<20))
	switch text := string(body); {
	case err != nil:
		return err
	case response.StatusCode == http.StatusOK && text == healthy:
		return nil
	case strings.HasPrefix(text, unready):
		return errors.New(strings.TrimSpace(text))
	}
	return c.notARouter(response)
}

func (c *Client) notARouter(response *http.Response) error {
	return fmt.Errorf("%s answers %s, and does not seem to be a router", c.base, response.Status)
}

func (c *Client) send(ctx context.Context, method string, target *url.URL) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, target.String(), nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+c.token)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, fmt.Errorf("no router answers at %s; if its admin address is another, give --admin or set ROUTER_ADMIN: %w", c.base, errors.Unwrap(err))
	}
	return response, nil
}

func (c *Client) do(ctx context.Context, method, path string, query url.Values, read func(*json.Decoder) error) error {
	target := c.base.JoinPath("api", path)
	target.RawQuery = query.Encode()
	response, err := c.send(ctx, method, target)
	if err != nil {
		return err
	}
	defer response.Body.Close()

	body := json.NewDecoder(response.Body)
	if response.StatusCode == http.StatusOK {
		return read(body)
	}
	var failed failure
	switch {
	case body.Decode(&failed) != nil || failed.Error == "":
		return c.notARouter(response)
	case response.StatusCode == http.StatusUnauthorized:
		return fmt.Errorf("%s: run this as the router's user, or put the config's token in %s", failed.Error, TokenVariable)
	}
	return errors.New(failed.Error)
}
