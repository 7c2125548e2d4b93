package admin

import (
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/wasmrouter/wasmrouter/internal/userdir"
)

func TestOnlyTheTokensOfDeadRoutersAreRemoved(t *testing.T) {
	for _, cacheVariable := range []string{"XDG_CACHE_HOME", "HOME", "LocalAppData"} {
		t.Setenv(cacheVariable, t.TempDir())
	}
	synctest.Test(t, func(t *testing.T) {
		start := func(port string) (stop func()) {
			stop, err := saveToken("running", port)
			must(t, err)
			return stop
		}
		expect := func(port, want string) {
			t.Helper()
			if got, _ := userdir.Read(tokenFile(port)...); got != want {
				t.Errorf("port %s has the token %q, not %q", port, got, want)
			}
		}
		// The file system's clock is not the test's.
		writtenNow := func(port string) (path string) {
			path, err := userdir.Path(tokenFile(port)...)
			must(t, err)
			must(t, os.Chtimes(path, time.Now(), time.Now()))
			return path
		}
		_, err := userdir.Write("killed", tokenFile("1")...)
		must(t, err)
		writtenNow("1")
		stop := start("2")
		running := writtenNow("2")
		expect("1", "killed")

		time.Sleep(2*tokenStale + time.Second)
		start("3")()
		expect("1", "")
		expect("2", "running")

		must(t, os.Remove(running))
		time.Sleep(tokenRenewal)
		expect("2", "running")
		stop()
		expect("2", "")
	})
}
