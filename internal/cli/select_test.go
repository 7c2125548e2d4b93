package cli

import (
	"io"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/wasmrouter/wasmrouter/selector"
)

func TestSelectWritesWhenInputPauses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		wanted, err := selector.Parse("JMSPriority = 4")
		if err != nil {
			t.Fatal(err)
		}
		var output strings.Builder
		input, producer := io.Pipe()
		ended := make(chan error)
		go func() { ended <- copyMatches(&output, input, wanted) }()
		_, _ = io.WriteString(producer, "{}\n{\"priority\"")
		synctest.Wait()
		if output.String() != "{}\n" {
			t.Errorf("with the pipe still open, the output is %q", &output)
		}
		_, _ = io.WriteString(producer, ":1}")
		producer.Close()
		if err := <-ended; err != nil {
			t.Error(err)
		}
	})
}
