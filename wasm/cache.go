package wasm

import (
	"crypto/sha256"
	"encoding/hex"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// The cache has a folder for each module, since wazero does not say which of its
// files is whose. A folder's time is when its module was last loaded.
//
//	CacheDir/SHA-256 of the metered module/wazero's files
//
// Errors here are ignored: other processes use and prune the cache meanwhile,
// and one that is unusable shows when wazero opens it.

const (
	// cacheSize is about 18 Go modules.
	cacheSize = 256 << 20
	// cacheGrace spares what was loaded lately, so that a config with more modules still fits.
	cacheGrace = time.Hour
)

// cacheEntry names a module's folder, if there is a cache, and marks it as used.
func cacheEntry(cacheDir string, binary []byte) (dir string, isNew bool) {
	if cacheDir == "" {
		return "", false
	}
	sum, now := sha256.Sum256(binary), time.Now()
	dir = filepath.Join(cacheDir, hex.EncodeToString(sum[:]))
	return dir, os.Chtimes(dir, now, now) != nil
}

// pruneCache keeps the most recently used entries that fit in size bytes.
func pruneCache(cacheDir string, size int64) {
	var entries []fs.FileInfo
	listed, _ := os.ReadDir(cacheDir)
	for _, entry := range listed {
		sum, _ := hex.DecodeString(entry.Name())
		if info, err := entry.Info(); err == nil && info.IsDir() && len(sum) == sha256.Size {
			entries = append(entries, info)
		}
	}
	slices.SortFunc(entries, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for _, entry := range entries {
		dir := filepath.Join(cacheDir, entry.Name())
		if size -= sizeOfFiles(dir); size < 0 && time.Since(entry.ModTime()) > cacheGrace {
			_ = os.RemoveAll(dir)
		}
	}
}

func sizeOfFiles(dir string) (size int64) {
	_ = filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil && !info.IsDir() {
			size += info.Size()
		}
		return nil
	})
	return size
}
