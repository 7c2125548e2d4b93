package deploy_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strconv"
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
		volume, stopSeconds string // patterns that find these in the manifest; with no volume, the store is on a broker
	}{
		{"compose/config", "compose/compose.yaml", `- router:(\S+)`, `stop_grace_period: (\d+)s`},
		{"kubernetes", "kubernetes/statefulset.yaml", `router-data, mountPath: (\S+)}`, `terminationGracePeriodSeconds: (\d+)`},
		{"kubernetes-replicas", "kubernetes-replicas/deployment.yaml", "", `terminationGracePeriodSeconds: (\d+)`},
		{"systemd", "systemd/wasmrouter.service", `StateDirectory=(\S+)`, `TimeoutStopSec=(\d+)`},
	} {
		t.Run(example.manifest, func(t *testing.T) {
			loaded := loadWithSecret(t, example.configDir)
			if example.volume == "" {
				checkShared(t, loaded, example.manifest)
			} else if volume := find(t, example.manifest, example.volume); !strings.HasSuffix(filepath.ToSlash(filepath.Dir(loaded.Store.Dir)), volume) {
				t.Errorf("the store %s is not on the volume %s", loaded.Store.Dir, volume)
			}
			stop, err := time.ParseDuration(find(t, example.manifest, example.stopSeconds) + "s")
			if err != nil || stop <= loaded.DrainTimeout {
				t.Errorf("it is killed after %v, but may drain for %v (%v)", stop, loaded.DrainTimeout, err)
			}
		})
	}
}

func checkShared(t *testing.T, loaded *config.Config, manifest string) {
	t.Helper()
	replicas, err := strconv.Atoi(find(t, manifest, `replicas: (\d+)`))
	if err != nil || !loaded.Store.IsShared() {
		t.Fatalf("the pods have no volume, so their store must be on a broker (%v)", err)
	}
	for _, route := range loaded.Routes {
		if route.Partitions%replicas != 0 {
			t.Errorf("%d replicas cannot share the %d partitions of route %s evenly", replicas, route.Partitions, route.Name)
		}
	}
}

// loadWithSecret loads a copy of a folder, with the files that the operator must add.
func loadWithSecret(t *testing.T, configDir string) *config.Config {
	t.Helper()
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS(configDir)); err != nil {
		t.Fatal(err)
	}
	for _, secret := range []string{"mq-password", "nats-password"} {
		if err := os.WriteFile(filepath.Join(dir, secret), []byte("secret\n"), 0o600); err != nil {
			t.Fatal(err)
		}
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
