package deploy_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/wasmrouter/wasmrouter/config"
)

// Each config must load, keep its store where its manifest keeps files, and have the time to drain.
func TestConfigsFitTheirManifests(t *testing.T) {
	t.Setenv("APP_TOKEN", "a-token-for-the-test")
	for _, example := range []struct {
		configDir, manifest string
		volume, stopSeconds string // patterns that find these in the manifest
	}{
		{"compose/config", "compose/compose.yaml", `- router:(\S+)`, `stop_grace_period: (\d+)s`},
		{"kubernetes", "kubernetes/statefulset.yaml", `router-data, mountPath: (\S+)}`, `terminationGracePeriodSeconds: (\d+)`},
		{"systemd", "systemd/wasmrouter.service", `StateDirectory=(\S+)`, `TimeoutStopSec=(\d+)`},
	} {
		t.Run(example.manifest, func(t *testing.T) {
			loaded := loadWithSecret(t, example.configDir)
			volume := find(t, example.manifest, example.volume)
			if !strings.HasSuffix(filepath.ToSlash(filepath.Dir(loaded.Store.Dir)), volume) {
				t.Errorf("the store %s is not on the volume %s", loaded.Store.Dir, volume)
			}
			stop, err := time.ParseDuration(find(t, example.manifest, example.stopSeconds) + "s")
			if err != nil || stop <= loaded.DrainTimeout {
				t.Errorf("it is killed after %v, but may drain for %v (%v)", stop, loaded.DrainTimeout, err)
			}
		})
	}
}

// loadWithSecret loads a copy of a folder, with the file that the operator must add.
func loadWithSecret(t *testing.T, configDir string) *config.Config {
	t.Helper()
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS(configDir)); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(dir, "mq-password"), []byte("secret\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	loaded, err := config.Load(dir)
	if err != nil {
		t.Fatal(err)
	}
	return loaded
}

func find(t *testing.T, file, pattern string) string {
	t.Helper()
	content, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	match := regexp.MustCompile(pattern).FindSubmatch(content)
	if match == nil {
		t.Fatalf("%s has nothing like %s", file, pattern)
	}
	return string(match[1])
}
