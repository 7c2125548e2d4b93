// Package userdir names the folders in which the router keeps small files for the user.
package userdir

import (
	"os"
	"path/filepath"
)

// Path is a file or folder under the user's cache folder. It may not exist yet.
func Path(names ...string) (string, error) {
	cache, err := os.UserCacheDir()
	return filepath.Join(append([]string{cache, "wasmrouter"}, names...)...), err
}

// Write writes a file that only the user can read, and returns its path.
func Write(content string, names ...string) (string, error) {
	path, err := Path(names...)
	if err == nil {
		err = os.MkdirAll(filepath.Dir(path), 0o700)
	}
	if err == nil {
		err = os.WriteFile(path, []byte(content), 0o600)
	}
	return path, err
}

// Read reads what Write wrote.
func Read(names ...string) (string, error) {
	path, err := Path(names...)
	if err != nil {
		return "", err
	}
	content, err := os.ReadFile(path)
	return string(content), err
}
