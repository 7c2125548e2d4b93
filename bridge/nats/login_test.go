package nats_test

import (
	"crypto/tls"
	"os"
	"path/filepath"
	"testing"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nkeys"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/message"
)

func TestAClientCertificateLogsIn(t *testing.T) {
	t.Parallel()
	certificates := testbroker.NewCertificates()
	f := onServer(t, "tls", &server.Options{
		JetStream: true, TLSTimeout: 30, TLSMap: true, Users: []*server.User{{Username: "CN=" + testbroker.Username}},
		TLSConfig: &tls.Config{
			Certificates: []tls.Certificate{must(tls.X509KeyPair([]byte(certificates.ServerCert), []byte(certificates.ServerKey)))},
			ClientCAs:    must(certificates.Trusting()).RootCAs, ClientAuth: tls.RequireAndVerifyClientCert,
		},
	})
	f.endpoint.TLS = certificates.Trusting
	_, err := f.tryWrite()
	f.wantError(err, "cannot connect")

	f.endpoint.TLS = certificates.Mutual
	f.write().send(numbers(1, 3), bridge.Accepted)
	f.read().expect(1, 3)
}

func TestCredentialsAreReadForEachConnection(t *testing.T) {
	t.Parallel()
	operator, account := must(nkeys.CreateOperator()), must(nkeys.CreateAccount())
	accountKey, resolver := must(account.PublicKey()), &server.MemAccResolver{}
	if err := resolver.Store(accountKey, must(jwt.NewAccountClaims(accountKey).Encode(operator))); err != nil {
		t.Fatal(err)
	}
	f := onServer(t, "nats", &server.Options{TrustedKeys: []string{must(operator.PublicKey())}, AccountResolver: resolver})
	f.kind, f.endpoint.Credentials = message.Topic, filepath.Join(t.TempDir(), "user.creds")
	f.broker = f.reach()
	issuedBy := func(issuer nkeys.KeyPair) {
		user := must(nkeys.CreateUser())
		token := must(jwt.NewUserClaims(must(user.PublicKey())).Encode(issuer))
		f.check(os.WriteFile(f.endpoint.Credentials, must(jwt.FormatUserConfig(token, must(user.Seed()))), 0o600))
	}

	_, err := f.tryWrite()
	f.wantError(err, "user.creds")
	issuedBy(must(nkeys.CreateAccount()))
	_, err = f.tryWrite()
	f.wantError(err, "credentials")
	issuedBy(account)
	source := f.read(mayLose)
	f.write().send(numbers(1, 3), bridge.Accepted)
	source.expect(1, 3)
}
