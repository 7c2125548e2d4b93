package http

import (
	"crypto/subtle"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/wasmrouter/wasmrouter/bridge"
)

var (
	errOtherSite = errors.New("a web page may not use this server")
	errOtherHost = errors.New("the Host header must be localhost or an IP address, since a web page could make any other name lead here")
)

// Guard keeps other sites' pages in a browser away from next. It lets through
// programs, next's own pages, and a user who follows a link to it.
func Guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("X-Frame-Options", "DENY")
		switch {
		case mayBeRebound(r):
			http.Error(w, errOtherHost.Error(), http.StatusForbidden)
		case !isSameOrigin(r) && !isNavigation(r):
			http.Error(w, errOtherSite.Error(), http.StatusForbidden)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// HasToken reports whether the request bears the token.
func HasToken(r *http.Request, token bridge.Secret) bool {
	given := ""
	if _, password, isBasic := r.BasicAuth(); isBasic {
		given = password
	} else if scheme, rest, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		given = rest
	}
	return given != "" && subtle.ConstantTimeCompare([]byte(given), []byte(token)) == 1
}

func isFromBrowser(r *http.Request) bool {
	return r.Header["Origin"] != nil || r.Header["Sec-Fetch-Site"] != nil
}

func isSameOrigin(r *http.Request) bool {
	if site := r.Header.Get("Sec-Fetch-Site"); site != "" {
		return site == "same-origin" || site == "none"
	}
	origin, err := url.Parse(r.Header.Get("Origin"))
	return !isFromBrowser(r) || err == nil && strings.EqualFold(origin.Host, r.Host)
}

func isNavigation(r *http.Request) bool {
	return r.Method == http.MethodGet && r.Header.Get("Sec-Fetch-Mode") == "navigate" && r.Header.Get("Sec-Fetch-Dest") == "document"
}

// mayBeRebound reports whether a request came to loopback under a name that
// anyone's DNS could point there. With TLS, the certificate vouches for the name.
func mayBeRebound(r *http.Request) bool {
	if c := connectionOf(r); r.TLS != nil || c != nil && c.encrypted {
		return false
	}
	if local, known := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr); known && !local.IP.IsLoopback() {
		return false
	}
	host := strings.ToLower((&url.URL{Host: r.Host}).Hostname())
	_, notAnAddress := netip.ParseAddr(host)
	return notAnAddress != nil && host != "" && host != "localhost" && !strings.HasSuffix(host, ".localhost")
}
