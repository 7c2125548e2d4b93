package config

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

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
	d := &decoder{config: config, modules: map[string]module{}, destinations: map[string]*Place{}, spellings: spellings{}, reported: map[finding]bool{}}

	top := &hclsyntax.Body{Attributes: hclsyntax.Attributes{}}
	for _, name := range names {
		text, err := asText(config.read(name, maxTextFile))
		if err != nil {
			return config, err
		}
		config.sources[name] = text
		if d.merge(top, d.parse(name, text)); d.gaveUp {
			return config, d.problems
		}
	}
	root := &block{
		decoder: d, title: "the config", body: top, context: &hcl.EvalContext{Functions: d.functions()},
		header: hcl.Range{Filename: names[0], Start: hcl.InitialPos, End: hcl.InitialPos},
	}
	if err := d.variables(root, variables); err != nil {
		return config, err
	}
	if d.top(root); d.gaveUp {
		config.Routes = nil // they may lack any part
	}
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
			if d.gaveUp {
				return
			}
			if config.Routes = append(config.Routes, perMember(d.route(instance))...); len(config.Routes) > mostRoutes {
				d.giveUp(inner.header, "Too many routes", fmt.Sprintf("A config may have %d, counting each item of a for_each. Divide them among several routers.", mostRoutes))
			}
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
func (d *decoder) path(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(d.config.Dir, name)
}
