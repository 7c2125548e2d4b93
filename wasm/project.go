package wasm

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// sources has the SDKs, and the filter that a new folder starts with.
//
//go:embed sdk/*.go sdk/abi/*.go sdk/jsonpath/*.go sdk/rust/Cargo.toml sdk/rust/src starters
var sources embed.FS

// ModuleFile is the name of the module in a filter's folder.
const ModuleFile = "filter.wasm"

// language is a language that has an SDK.
type language struct {
	// code matches a filter's own source files, and marker the file that shows
	// a folder to be in this language.
	code, marker string
	// support is what a filter's code needs around it to build with no download.
	support func() fileSet
	build   func(ctx context.Context, dir, output string) error
}

var languages = map[string]language{
	"go":   {code: "*.go", marker: "*.go", support: goModule, build: BuildGo},
	"rust": {code: "src/*.rs", marker: "Cargo.toml", support: rustCrate, build: buildRust},
}

// NewProject writes a small filter in "go" or "rust" into dir, with its test, its
// SDK and sample messages. It writes nothing if that would overwrite a file.
func NewProject(dir, languageName string) error {
	chosen, known := languages[languageName]
	if !known {
		return fmt.Errorf("there is no SDK for %q: choose go or rust", languageName)
	}
	if found := languagesIn(dir); len(found) > 0 {
		return fmt.Errorf("%s has %s code already; name another folder", dir, found[0])
	}
	files := chosen.support()
	files.add("starters/"+languageName, ".")
	files.add("starters/sample.jsonl", "sample.jsonl")
	if _, err := os.Lstat(filepath.Join(dir, ".gitignore")); err == nil {
		delete(files, ".gitignore") // the user's own will do
	}
	return files.write(dir)
}

// Build compiles the filter in dir, with the compiler of its language, and returns the module.
func Build(ctx context.Context, dir string) ([]byte, error) {
	if _, err := os.ReadDir(dir); err != nil {
		return nil, err
	}
	found := languagesIn(dir)
	if len(found) == 0 {
		return nil, fmt.Errorf(`%s has no .go files and no Cargo.toml; "router filter new" writes a filter to start from`, dir)
	}
	if len(found) > 1 {
		return nil, fmt.Errorf("%s has both .go files and a Cargo.toml; give each filter its own folder", dir)
	}
	scratch, err := os.MkdirTemp("", "filter")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	output := filepath.Join(scratch, ModuleFile)
	if err := languages[found[0]].build(ctx, dir, output); err != nil {
		return nil, err
	}
	return os.ReadFile(output)
}

// Stale reports whether the code in a filter's folder has changed since its module was built.
func Stale(dir string) bool {
	folder := os.DirFS(dir)
	module, err := fs.Stat(folder, ModuleFile)
	return err == nil && slices.ContainsFunc(languagesIn(dir), func(name string) bool {
		files, _ := fs.Glob(folder, languages[name].code) // the pattern is well formed
		return slices.ContainsFunc(files, func(file string) bool {
			source, err := fs.Stat(folder, file)
			return err == nil && !strings.HasSuffix(file, "_test.go") && source.ModTime().After(module.ModTime())
		})
	})
}

func languagesIn(dir string) (names []string) {
	for _, name := range slices.Sorted(maps.Keys(languages)) {
		if found, _ := fs.Glob(os.DirFS(dir), languages[name].marker); len(found) > 0 {
			names = append(names, name)
		}
	}
	return names
}

// fileSet is the content of files, by their paths.
type fileSet map[string]string

// add copies a file or a folder of [sources]. Being embedded, they can be read.
func (s fileSet) add(from, to string) {
	_ = fs.WalkDir(sources, from, func(name string, entry fs.DirEntry, _ error) error {
		if !entry.IsDir() {
			content, _ := sources.ReadFile(name)
			s[filepath.ToSlash(filepath.Join(to, strings.TrimPrefix(name, from)))] = string(content)
		}
		return nil
	})
}

// write writes nothing if any of the files exists.
func (s fileSet) write(dir string) error {
	names := slices.Sorted(maps.Keys(s))
	for _, name := range names {
		path := filepath.Join(dir, name)
		if _, err := os.Lstat(path); err == nil {
			return fmt.Errorf("%s is there already; move it, or name another folder", path)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	for _, name := range names {
		if err := writeNewFile(filepath.Join(dir, name), s[name]); err != nil {
			return err
		}
	}
	return nil
}

func writeNewFile(path, content string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := file.WriteString(content); err != nil {
		return err
	}
	return file.Close()
}
