package admin

import (
	"context"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/wasmrouter/wasmrouter/internal/userdir"
)

// A router that is killed leaves its token's file behind. So one that runs renews
// its own, and one that starts removes those that nobody has renewed.
const (
	tokenRenewal = 10 * time.Minute
	tokenStale   = 24 * time.Hour
)

func tokenFile(port string) []string { return []string{"admin", port + ".token"} }

// saveToken keeps a token where the commands look for it, until remove is called.
func saveToken(token, port string) (remove func(), _ error) {
	path, err := userdir.Write(token, tokenFile(port)...)
	if err != nil {
		return func() {}, err
	}
	removeStaleTokens(filepath.Dir(path))
	ctx, stop := context.WithCancel(context.Background())
	var renewing sync.WaitGroup
	renewing.Go(func() {
		for ticks := time.Tick(tokenRenewal); ; {
			select {
			case <-ctx.Done():
				return
			case now := <-ticks:
				if os.Chtimes(path, now, now) != nil { // the cache was cleared, or this machine slept
					_, _ = userdir.Write(token, tokenFile(port)...) // the next tick tries again
				}
			}
		}
	})
	return func() {
		stop()
		renewing.Wait()
		_ = os.Remove(path) // it opens nothing any longer
	}, nil
}

// removeStaleTokens leaves what it cannot remove, which does no harm.
func removeStaleTokens(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && filepath.Ext(entry.Name()) == ".token" && time.Since(info.ModTime()) > tokenStale {
			_ = os.Remove(filepath.Join(dir, entry.Name()))
		}
	}
}
