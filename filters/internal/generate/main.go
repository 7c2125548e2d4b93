// Generate rebuilds the modules of the built-in filters. Run it as "go generate ./filters".
package main

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"log"
	"os"

	"github.com/wasmrouter/wasmrouter/filters"
	"github.com/wasmrouter/wasmrouter/filters/internal/rebuild"
)

func main() {
	for _, name := range filters.Names() {
		if err := generate(name); err != nil {
			log.Fatalf("%s: %v", name, err)
		}
	}
}

func generate(name string) error {
	module, sourceHash, err := rebuild.Module(context.Background(), name)
	if err != nil {
		return err
	}
	var compressed bytes.Buffer
	writer, err := gzip.NewWriterLevel(&compressed, gzip.BestCompression)
	if err != nil {
		return err
	}
	_, err = writer.Write(module)
	if err = errors.Join(err, writer.Close()); err != nil {
		return err
	}
	return errors.Join(
		os.WriteFile("modules/"+name+".wasm.gz", compressed.Bytes(), 0o666),
		os.WriteFile("modules/"+name+".source.sha256", []byte(sourceHash), 0o666),
	)
}
