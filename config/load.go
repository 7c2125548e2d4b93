package config

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxTextFile bounds a config file, and one that file() reads.
const maxTextFile = 8 << 20

// maxNesting bounds brackets within brackets, which the parser follows by recursion.
const maxNesting = 64

// Load reads a config file, or the .hcl files of a folder. Each of variables
// is NAME=VALUE, as --var gives it.
//
// With an error the Config still has its Files. With [Problems] it also has what
// could be understood, so that the caller can look for more before it reports them.
func Load(path string, variables ...string) (*Config, error) {
	config := &Config{Files: []string{path}, sources: sources{}}
	names, dir, err := filesAt(path)
	if err != nil {
		return config, err
	}
	config.Dir = dir
	if config.Path, err = filepath.Abs(path); err != nil {
		return config, err
	}
	d := &decoder{config: config, modules: map[string]module{}, destinations: map[string]*Place{}}

	top := &hclsyntax.Body{Attributes: hclsyntax.Attributes{}}
	for _, name := range names {
		text, err := asText(config.read(name, maxTextFile))
		if err != nil {
			return config, err
		}
		config.sources[name] = text
		d.merge(top, d.parse(name, text))
	}
	root := &block{
		decoder: d, title: "the config", body: top, context: &hcl.EvalContext{Functions: functions(config)},
		header: hcl.Range{Filename: names[0], Start: hcl.InitialPos, End: hcl.InitialPos},
	}
	if err := d.variables(root, variables); err != nil {
		return config, err
	}
	d.top(root)
	return config, d.problems.OrNil()
}

func filesAt(path string) (names []string, dir string, err error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, "", fmt.Errorf("cannot read the config: %w", err)
	}
	if !info.IsDir() {
		return []string{path}, filepath.Dir(path), nil
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, "", fmt.Errorf("cannot read the config: %w", err)
	}
	for _, entry := range entries {
		// Editors and Kubernetes keep hidden files beside the real ones.
		if name := entry.Name(); !entry.IsDir() && !strings.HasPrefix(name, ".") && strings.EqualFold(filepath.Ext(name), ".hcl") {
			names = append(names, filepath.Join(path, name))
		}
	}
	if len(names) == 0 {
		return nil, "", fmt.Errorf("the folder %s has no .hcl file; `router init` writes one to start from", path)
	}
	return names, path, nil
}

func readFile(name string, limit int) ([]byte, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, int64(limit)+1))
	if err == nil && len(content) > limit {
		err = fmt.Errorf("%s is larger than the limit of %d MiB", name, limit>>20)
	}
	return content, err
}

// read notes the file among those that a reload must watch, even if it is missing.
func (c *Config) read(name string, limit int) ([]byte, error) {
	c.watch(name)
	return readFile(name, limit)
}

func (c *Config) watch(name string) {
	if !slices.Contains(c.Files, name) {
		c.Files = append(c.Files, name)
	}
}

func asText(content []byte, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	content, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	return content, err
}

func (d *decoder) parse(name string, text []byte) *hclsyntax.Body {
	if at, found := findDeepNesting(name, text); found {
		d.problem(at, "Too deeply nested", fmt.Sprintf("Brackets may nest %d deep. Look for ones that are not closed.", maxNesting))
		d.incomplete = true
		return &hclsyntax.Body{}
	}
	file, diagnostics := hclsyntax.ParseConfig(text, name, hcl.InitialPos)
	d.diagnose(diagnostics)
	d.incomplete = d.incomplete || diagnostics.HasErrors()
	return file.Body.(*hclsyntax.Body)
}

func findDeepNesting(name string, text []byte) (at hcl.Range, found bool) {
	tokens, _ := hclsyntax.LexConfig(text, name, hcl.InitialPos) // the parser reports these
	depth := 0
	for _, token := range tokens {
		switch token.Type {
		case hclsyntax.TokenOBrace, hclsyntax.TokenOBrack, hclsyntax.TokenOParen, hclsyntax.TokenTemplateInterp, hclsyntax.TokenTemplateControl:
			if depth++; depth > maxNesting {
				return token.Range, true
			}
		case hclsyntax.TokenCBrace, hclsyntax.TokenCBrack, hclsyntax.TokenCParen, hclsyntax.TokenTemplateSeqEnd:
			depth = max(depth-1, 0)
		}
	}
	return hcl.Range{}, false
}

// merge adds one file's body to that of the whole config.
func (d *decoder) merge(top, file *hclsyntax.Body) {
	top.Blocks = append(top.Blocks, file.Blocks...)
	for name, attribute := range file.Attributes {
		if first := top.Attributes[name]; first != nil {
			d.problem(attribute.NameRange, fmt.Sprintf("%q is set twice", name), fmt.Sprintf("It is also set at %s. Remove one.", where(first.NameRange)))
			continue
		}
		top.Attributes[name] = attribute
	}
}

func (d *decoder) top(b *block) {
	defer b.close()
	config := d.config
	config.MaxMessageSize = b.size("max_message_size", 1, largestMessage)
	config.Site = b.name("site")
	config.DrainTimeout = b.duration("drain_timeout")
	config.Admin = admin(b.single("admin", ""))
	if inner := b.single("tracing", ""); inner != nil {
		config.Tracing = tracing(inner)
	}
	store := b.single("store", "")
	if store != nil {
		config.Store = d.store(store)
	}

	for _, inner := range d.uniquelyNamed(b.labelled("broker", "name")) {
		config.Brokers = append(config.Brokers, d.broker(inner))
	}
	if store != nil {
		d.storeBroker(store)
	}
	for _, inner := range d.uniquelyNamed(b.labelled("destination", "name")) {
		d.destination(inner)
	}
	routes := d.uniquelyNamed(b.labelled("route", "name"))
	for _, inner := range routes {
		for _, instance := range inner.instances() {
			config.Routes = append(config.Routes, perMember(d.route(instance))...)
		}
	}
	d.checkRouteNames()
	if len(routes) == 0 && !slices.ContainsFunc(config.Brokers, func(broker *Broker) bool { return broker.Listen }) {
		b.lacks("a route", `Add one: route "NAME" { from "BROKER" { ... } to "BROKER" { ... } }.`)
	}
	for _, inner := range d.uniquelyNamed(b.labelled("test", "name")) {
		config.Tests = append(config.Tests, d.test(inner))
	}
	d.checkCycles()
	d.checkRivals()
}

// path resolves a path that the config gives.
func (d *decoder) path(name string) string { return resolve(d.config.Dir, name) }

func resolve(dir, name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(dir, name)
}
