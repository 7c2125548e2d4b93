package dial_test

import (
	"strings"
	"testing"

	"github.com/wasmrouter/wasmrouter/bridge/dial"
)

func TestBadURLIsRefusedWithoutItsPassword(t *testing.T) {
	for _, text := range []string{"nats://app:12/cret@127.0.0.1", "nats://app:s%cret@127.0.0.1", "app:secret@127.0.0.1", "ftp://app:secret@127.0.0.1"} {
		if _, err := dial.URL(text); err == nil || strings.Contains(err.Error(), "cret") {
			t.Errorf("%s: got %v", text, err)
		}
	}
}
