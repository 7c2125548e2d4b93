package embedded

import (
	"net/url"
	"testing"
)

// No client can see a sync, so this asks the running server.
func TestEveryWriteIsSynced(t *testing.T) {
	server, err := Start(Options{Listen: &url.URL{Host: "127.0.0.1:0"}, Dir: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	if config := server.nats.JetStreamConfig(); !config.SyncAlways {
		t.Errorf("JetStream runs with %+v", config)
	}
}
