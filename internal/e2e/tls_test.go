package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/wasmrouter/wasmrouter/internal/testbroker"
)

// TestRenewedClientCertificateIsUsedWithoutAReload has one router post to another over mutual TLS.
func TestRenewedClientCertificateIsUsedWithoutAReload(t *testing.T) {
	t.Parallel()
	nats, good, stranger := testbroker.NATS.Shared(t), testbroker.NewCertificates(), testbroker.NewCertificates()
	from, to := nats.Queue(t), nats.Queue(t)
	write := func(running *routerProcess, name, content string) {
		must(t, os.WriteFile(filepath.Join(filepath.Dir(running.config), name), []byte(content), 0o600))
	}
	const tls = "tls {\n ca = \"ca.pem\"\n cert = \"own.pem\"\n key = \"own.pem\"\n}"

	server := newRouter(t, brokerBlock("to", to)+fmt.Sprintf(`
broker "web" {
  listen = "https://127.0.0.1:0"
  %s
}
route "in" {
  from "web" { queue = "q" }
  to "to" { queue = %q }
}`, tls, to.Name))
	write(server, "ca.pem", good.CA)
	write(server, "own.pem", good.ServerCert+good.ServerKey)
	server.start()

	client := newRouter(t, brokerBlock("from", from)+fmt.Sprintf(`
broker "far" {
  url = %q
  %s
}
route "out" {
  from "from" { queue = %q }
  to "far" { queue = "q" }
}`, server.listenerURL(), tls, from.Name))
	write(client, "ca.pem", good.CA)
	write(client, "own.pem", stranger.ClientCert+stranger.ClientKey)
	send(t, from, text("secret"))
	client.start()
	client.awaitLog("level=WARN")
	expectEmpty(t, to)

	write(client, "own.pem", good.ClientCert+good.ClientKey)
	expectBodies(t, to, "secret")
}
