package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"runtime/pprof"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/wasmrouter/wasmrouter/internal/cli"
	"github.com/wasmrouter/wasmrouter/internal/testbroker"
)

const routerRole = "as-router"

// uniqueName, at the top of a config, stands for a name that no other run has.
const uniqueName = "UNIQUE"

// routerSettings are the HCL that a contender adds to a route with default settings.
type routerSettings struct{ atTop, inRoute, inTo string }

// routes are one, or one for each subject of the source, with a `to` for each copy.
func routes(j *job, destination, inTo, inRoute string) string {
	var text strings.Builder
	for route := range max(j.load.routes, 1) {
		fmt.Fprintf(&text, "route \"bench%d\" {\nfrom \"source\" { queue = %q }\n%s\n", route, j.load.subject(j.from.name, route), inRoute)
		for copied := range max(j.load.copies, 1) {
			subject := j.to.name
			if copied > 0 {
				subject += "." + strconv.Itoa(copied)
			}
			fmt.Fprintf(&text, "to %q {\nqueue = %q\n%s\n}\n", destination, subject, inTo)
		}
		text.WriteString("}\n")
	}
	return text.String()
}

func router(name string, settings routerSettings) contender {
	return contender{name: name, isRouter: true, hasStore: settings.atTop == withStore, start: func(_ context.Context, j *job) (_ *worker, err error) {
		admin := "127.0.0.1:0"
		if j.to.url.Scheme == "stomp" { // only then is the router asked for its count
			if admin, err = freeAddress(); err != nil {
				return nil, err
			}
		}
		brokers, destination, inTo := brokerBlock("source", j.from), "source", settings.inTo
		if j.to.url.Host != j.from.url.Host {
			brokers, destination = brokers+brokerBlock("destination", j.to), "destination"
		}
		if j.load.held > 0 {
			inTo += "\n" + `when = "JMSType IS NULL"`
		}
		config := filepath.Join(j.dir, "router.hcl")
		text := fmt.Appendf(nil, "%s%sadmin { listen = %q }\n%s\n", brokers, routes(j, destination, inTo, settings.inRoute), admin, strings.ReplaceAll(settings.atTop, uniqueName, newName()))
		if err := os.WriteFile(config, text, 0o600); err != nil {
			return nil, err
		}
		w, err := j.lab.startRouter(config, j.name)
		if err == nil {
			w.sent = func(ctx context.Context) (int, time.Time, error) { return countSent(ctx, admin) }
		}
		return w, err
	}}
}

func brokerBlock(name string, at place) string {
	return fmt.Sprintf("broker %q {\nurl = %q\nusername = %q\npassword = %q\n}\n", name, at.url, testbroker.Username, testbroker.Password)
}

// startRouter profiles a router that has a name, if profiles are wanted.
func (l *lab) startRouter(config, name string) (*worker, error) {
	switch {
	case l.profiles != "" && name != "":
		if err := os.MkdirAll(l.profiles, 0o755); err != nil {
			return nil, err
		}
		return startRole(routerRole, config, filepath.Join(l.profiles, name+".pprof"))
	case l.router == "":
		return startRole(routerRole, config, "")
	}
	return startProcess(l.router, "run", config)
}

// runRouter is the router's own main. Its arguments are a config, and a file for a CPU profile or nothing.
func runRouter(_ context.Context, arguments []string) error {
	if arguments[1] != "" {
		profile, err := os.Create(arguments[1])
		if err != nil {
			return err
		}
		defer profile.Close()
		if err := pprof.StartCPUProfile(profile); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	os.Args = []string{"router", "run", arguments[0]}
	if code := cli.Main(); code != 0 {
		return fmt.Errorf("the router ended with code %d", code)
	}
	return nil
}

var sentLine = regexp.MustCompile(`(?m)^router_sent_total\{.*\} (\S+)$`)

// countSent finds none sent while the router is starting.
func countSent(ctx context.Context, admin string) (int, time.Time, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+admin+"/metrics", nil)
	if err != nil {
		return 0, time.Time{}, err
	}
	request.Header.Set("Accept-Encoding", "identity") // compressing would count as the router's CPU
	response, err := http.DefaultClient.Do(request)
	if errors.Is(err, syscall.ECONNREFUSED) {
		return 0, time.Now(), nil
	} else if err != nil {
		return 0, time.Time{}, err
	}
	defer response.Body.Close()
	metrics, err := io.ReadAll(response.Body)
	var sent float64
	if match := sentLine.FindSubmatch(metrics); match != nil {
		sent, err = strconv.ParseFloat(string(match[1]), 64)
	}
	return int(sent), time.Now(), err
}
