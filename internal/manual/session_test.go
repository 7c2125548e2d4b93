//go:build unix

package manual_test

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/wasmrouter/wasmrouter/internal/testbroker"
)

const patience = 2 * time.Minute

// session is a reader who follows one page from top to bottom, in an empty folder. Only hosts and
// logins are changed, and nothing runs that names a host for which the test has no stand-in.
type session struct {
	t     *testing.T
	dir   string
	env   []string
	steps []step // those still to do
	// replacements are pairs of the page's text and the test's.
	replacements []string
	admin        string
	// stop ends the `router run` that is going on in another terminal.
	stop func()
}

var (
	// programs are all that a page may have the test run.
	programs = []string{"router", "curl", "echo", "export", "rm", "mv"}
	hostname = regexp.MustCompile(`(?:://(?:[^\s/"']*@)?)[^\s/"']+|\b(?:localhost|127\.0\.0\.1):\d+`)
	comment  = regexp.MustCompile(`(?m)(^|\s)# .*`)
)

func newSession(t *testing.T, steps []step) *session {
	s := &session{t: t, dir: t.TempDir(), steps: steps, admin: freeAddress(t), stop: func() {}}
	t.Cleanup(func() { s.stop() })
	s.replacements = []string{
		`username = "app"`, `username = "` + testbroker.Username + `"`,
		"USERNAME=app", "USERNAME=" + testbroker.Username,
		"PASSWORD=secret", "PASSWORD=" + testbroker.Password,
	}
	s.env = []string{"ROUTER_ADMIN=" + s.admin, "CURL_HOME=" + s.dir}
	s.save(".curlrc", "fail\nsilent\nshow-error\nnoproxy = *\n")
	return s
}

var portsTried atomic.Int64

// freeAddress is below the ports of testbroker and those that the system hands out, so it stays free until it is used.
func freeAddress(t *testing.T) string {
	const first, span, perProcess = 10000, 10000, 50
	for range 1000 {
		port := first + (os.Getpid()*perProcess+int(portsTried.Add(1)))%span
		if listener, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(port)); err == nil {
			check(t, listener.Close())
			return listener.Addr().String()
		}
	}
	t.Fatal("no port is free")
	return ""
}

// replace changes a text in all that follows.
func (s *session) replace(old, replacement string) {
	s.replacements = append(s.replacements, old, replacement)
}

func (s *session) logIn() {
	s.env = append(s.env, "ROUTER_USERNAME="+testbroker.Username, "ROUTER_PASSWORD="+testbroker.Password)
}

func (s *session) localize(text string) string {
	text = strings.NewReplacer(s.replacements...).Replace(text)
	for _, host := range hostname.FindAllString(comment.ReplaceAllString(text, ""), -1) {
		host = host[strings.LastIndexAny(host, "/@")+1:]
		standsIn := func(replacement string) bool { return strings.HasSuffix(replacement, host) }
		if host != s.admin && (!strings.HasPrefix(host, "127.0.0.1:") || !slices.ContainsFunc(s.replacements, standsIn)) {
			s.t.Fatalf("the page's scene has no stand-in for %s, in: %s", host, text)
		}
	}
	return text
}

func (s *session) save(name, text string) {
	check(s.t, os.WriteFile(filepath.Join(s.dir, name), []byte(text), 0o600))
}

// localizeConfigs covers those that `router init` wrote too.
func (s *session) localizeConfigs() {
	check(s.t, filepath.WalkDir(s.dir, func(path string, _ fs.DirEntry, _ error) error {
		if filepath.Ext(path) != ".hcl" {
			return nil // not even an error: a running router's files come and go
		}
		text, err := os.ReadFile(path)
		if admin := "admin { listen = \"" + s.admin + "\" }\n"; err == nil && !strings.HasSuffix(string(text), admin) {
			err = os.WriteFile(path, []byte(s.localize(string(text))+admin), 0o600)
		}
		return err
	}))
}

// take returns the next example that has the text, for the scene to run in a way of its own.
func (s *session) take(text string) example {
	s.t.Helper()
	at := slices.IndexFunc(s.steps, func(next step) bool { return strings.Contains(next.text, text) })
	if at < 0 {
		s.t.Fatalf("the page has no further example with %q", text)
	}
	found := s.steps[at].example
	s.steps = slices.DeleteFunc(s.steps, func(next step) bool { return next.example == found })
	return found
}

// followUntil does the steps before the next command that starts with the text.
func (s *session) followUntil(text string) {
	s.t.Helper()
	at := slices.IndexFunc(s.steps, func(next step) bool { return strings.HasPrefix(next.command, text) })
	if at < 0 {
		s.t.Fatalf("the page has no further command like %q", text)
	}
	for range at {
		s.next()
	}
}

// next does one step, and returns what it printed.
func (s *session) next() string {
	s.t.Helper()
	next := s.steps[0]
	s.steps = s.steps[1:]
	program, arguments, _ := strings.Cut(next.command, " ")
	switch {
	case next.file != "":
		s.save(next.file, next.text)
	case next.language == "hcl": // the tests of package config load it
	case !slices.Contains(programs, program):
		s.t.Fatalf("%s: nothing runs this example. Give its page a scene, or list it in notRun:\n%s", next.place, next.text)
	case program == "export":
		s.env = append(s.env, strings.Fields(s.localize(arguments))...)
	case strings.HasPrefix(next.command, "router run ") && !strings.Contains(arguments, "--until-empty"):
		s.start(next.command)
	default:
		return s.expect(next)
	}
	return ""
}

// run is for a scene's own commands.
func (s *session) run(command string, prints ...string) string {
	s.t.Helper()
	return s.expect(step{example: example{place: "the scene"}, command: command, prints: prints})
}

func (s *session) expect(next step) string {
	s.t.Helper()
	wantCode := 0
	if strings.Contains(next.command, "# exits with 1") {
		wantCode = 1
	}
	ctx, cancel := context.WithTimeout(s.t.Context(), patience)
	defer cancel()
	for {
		var stderr strings.Builder
		command := s.shell(ctx, next.command)
		command.Stderr = &stderr
		output, err := command.Output()
		if command.ProcessState.ExitCode() == wantCode && shows(string(output), next.prints) {
			return string(output)
		}
		// A status is asked for again until the router has got that far.
		if next.command != "router status" || !pause(ctx) {
			s.t.Fatalf("%s: %s\nshould exit with %d and print %q, but: %v\n%s%s", next.place, next.command, wantCode, next.prints, err, output, &stderr)
		}
	}
}

func (s *session) shell(ctx context.Context, script string) *exec.Cmd {
	s.localizeConfigs()
	command := exec.CommandContext(ctx, "bash", "-o", "pipefail", "-c", s.localize(script))
	command.Dir, command.Env = s.dir, slices.Concat(os.Environ(), s.env, []string{"PATH=" + binaries + ":" + os.Getenv("PATH")})
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
	return command
}

// start runs a router in place of the last one, and waits until it is ready.
func (s *session) start(run string) {
	s.t.Helper()
	s.stop()
	// It ends with its input, and so with the tests, however they end.
	command := s.shell(context.Background(), comment.ReplaceAllString(run, "")+" & read; kill $!; wait $!")
	var log strings.Builder
	command.Stderr = &log
	input, err := command.StdinPipe()
	check(s.t, err)
	check(s.t, command.Start())
	s.stop = func() {
		s.stop = func() {}
		if err := errors.Join(input.Close(), command.Wait()); err != nil || s.t.Failed() {
			s.t.Errorf("%s: %v\n%s", run, err, &log)
		}
	}

	ctx, cancel := context.WithTimeout(s.t.Context(), patience)
	defer cancel()
	for !s.isReady() {
		if !pause(ctx) {
			s.t.Fatalf("%s: it did not get ready", run)
		}
	}
}

func (s *session) isReady() bool {
	answer, err := http.Get("http://" + s.admin + "/readyz")
	if err != nil {
		return false
	}
	answer.Body.Close()
	return answer.StatusCode == http.StatusOK
}

// pause reports whether there is time for another try.
func pause(ctx context.Context) bool {
	time.Sleep(50 * time.Millisecond)
	deadline, _ := ctx.Deadline()
	return time.Until(deadline) > 10*time.Second
}
