package admin

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/wasmrouter/wasmrouter/internal/userdir"
)

// tool finds a program where scripts/install-monitoring-tools does.
func tool(t *testing.T, name string) string {
	t.Helper()
	unpacked, _ := userdir.Path("monitoring", "bin", name) // without a cache folder, it is not found
	for _, candidate := range []string{name, unpacked} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	report := t.Skipf
	if os.Getenv("CI") == "true" {
		report = t.Fatalf
	}
	report("%s is not installed; run scripts/install-monitoring-tools", name)
	return ""
}

// browser is one tab of headless Chromium, driven by the DevTools protocol over a pair of pipes.
type browser struct {
	t                 *testing.T
	commands, answers *os.File
	reader            *bufio.Reader
	session           string
	lastID            int
	// complaints are the page's uncaught exceptions and breaches of its policy.
	complaints []string
}

type params map[string]any

func newBrowser(t *testing.T) *browser {
	t.Helper()
	path := tool(t, "chromium")
	// Not t.TempDir, which fails the test if one of Chromium's children outlives it and writes.
	profile, err := os.MkdirTemp("", "chromium") //nolint:usetesting // see above
	must(t, err)
	command := exec.Command(path, "--headless", "--remote-debugging-pipe", "--user-data-dir="+profile, "--disable-gpu", "--disable-dev-shm-usage",
		"--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync",
		"--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
	if os.Geteuid() == 0 {
		command.Args = append(command.Args, "--no-sandbox") // it refuses to start otherwise
	}
	command.Dir = profile // fontconfig writes its cache there
	command.Env = append(os.Environ(), "XDG_CONFIG_HOME="+profile, "XDG_CACHE_HOME="+profile)
	itsCommands, commands, err := os.Pipe()
	must(t, err)
	answers, itsAnswers, err := os.Pipe()
	must(t, err)
	var log strings.Builder
	command.ExtraFiles, command.Stderr, command.WaitDelay = []*os.File{itsCommands, itsAnswers}, &log, time.Second
	must(t, command.Start())
	must(t, itsCommands.Close())
	must(t, itsAnswers.Close())

	b := &browser{t: t, commands: commands, answers: answers, reader: bufio.NewReader(answers)}
	t.Cleanup(func() {
		_ = commands.Close() // which tells Chromium to quit
		defer time.AfterFunc(10*time.Second, func() { _ = command.Process.Kill() }).Stop()
		_, _, _ = command.Wait(), answers.Close(), os.RemoveAll(profile)
		if len(b.complaints) > 0 {
			t.Errorf("the browser complained: %s", b.complaints)
		}
		if t.Failed() {
			t.Logf("Chromium's log:\n%.3000s", log.String())
		}
	})
	var tab struct{ TargetID, SessionID string }
	b.call("Target.createTarget", params{"url": "about:blank"}, &tab)
	b.call("Target.attachToTarget", params{"targetId": tab.TargetID, "flatten": true}, &tab)
	b.session = tab.SessionID
	b.call("Runtime.enable", nil, nil)
	b.call("Log.enable", nil, nil)
	b.resize(1100, 860)
	return b
}

func (b *browser) call(method string, given params, result any) {
	b.t.Helper()
	b.lastID++
	request, err := json.Marshal(struct {
		ID      int    `json:"id"`
		Session string `json:"sessionId,omitempty"`
		Method  string `json:"method"`
		Params  params `json:"params,omitempty"`
	}{b.lastID, b.session, method, given})
	must(b.t, err)
	_, err = b.commands.Write(append(request, 0))
	must(b.t, err)
	must(b.t, b.answers.SetReadDeadline(time.Now().Add(patience)))
	for {
		text, err := b.reader.ReadBytes(0)
		must(b.t, err)
		var answer struct {
			ID            int
			Method        string
			Params        struct{ Entry struct{ Source string } }
			Result, Error json.RawMessage
		}
		must(b.t, json.Unmarshal(text[:len(text)-1], &answer))
		switch {
		case answer.Method == "Runtime.exceptionThrown" || answer.Params.Entry.Source == "security":
			b.complaints = append(b.complaints, string(text))
		case answer.ID != b.lastID:
		case answer.Error != nil:
			b.t.Fatalf("%s: %s", method, answer.Error)
		case result == nil:
			return
		default:
			must(b.t, json.Unmarshal(answer.Result, result))
			return
		}
	}
}

func (b *browser) resize(width, height int) {
	b.call("Emulation.setDeviceMetricsOverride", params{"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false}, nil)
}

// open returns once the new document has replaced the old.
func (b *browser) open(url string) { b.call("Page.navigate", params{"url": url}, nil) }

// evaluate gives the zero value if the script throws.
func evaluate[Value any](b *browser, script string) Value {
	b.t.Helper()
	var answer struct{ Result struct{ Value Value } }
	b.call("Runtime.evaluate", params{"expression": "try { " + script + " } catch { undefined }", "returnByValue": true}, &answer)
	return answer.Result.Value
}

func (b *browser) await(condition string) {
	b.t.Helper()
	eventually(b.t, condition, func() bool { return evaluate[bool](b, "Boolean("+condition+")") })
}

// awaitText waits until an element is visible and has each text.
func (b *browser) awaitText(selector string, texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		b.await(fmt.Sprintf("((e) => e.checkVisibility() && e.textContent.includes(%q))(document.querySelector(%q))", text, selector))
	}
}

// click uses the mouse, so an element that is hidden or covered is missed.
func (b *browser) click(selector string) {
	b.t.Helper()
	at := evaluate[[2]float64](b, fmt.Sprintf(`const e = document.querySelector(%q); e.scrollIntoView({block: "nearest"});
		const r = e.getBoundingClientRect(); [r.x + r.width / 2, r.y + r.height / 2]`, selector))
	for _, event := range []string{"mousePressed", "mouseReleased"} {
		b.call("Input.dispatchMouseEvent", params{"type": event, "x": at[0], "y": at[1], "button": "left", "clickCount": 1}, nil)
	}
}

func (b *browser) typeInto(selector, text string) {
	b.t.Helper()
	b.click(selector)
	b.call("Input.insertText", params{"text": text}, nil)
}

// screenshot saves the page in light and dark, if -screenshots names a folder.
func (b *browser) screenshot(name string) {
	b.t.Helper()
	if *screenshots == "" {
		return
	}
	for _, scheme := range []string{"dark", "light"} {
		b.call("Emulation.setEmulatedMedia", params{"features": []params{{"name": "prefers-color-scheme", "value": scheme}}}, nil)
		var picture struct{ Data []byte }
		b.call("Page.captureScreenshot", nil, &picture)
		must(b.t, os.WriteFile(filepath.Join(*screenshots, name+"-"+scheme+".png"), picture.Data, 0o600))
	}
}
