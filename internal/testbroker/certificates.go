package testbroker

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"sync"
	"time"
)

// Certificates are an authority and what it has signed, in PEM. The server's is for
// 127.0.0.1 and no name. The client's has [Username] as its common name.
type Certificates struct {
	CA                    string
	ServerCert, ServerKey string
	ClientCert, ClientKey string
}

// SharedCertificates are the ones that the brokers of this process use.
var SharedCertificates = sync.OnceValue(NewCertificates)

// NewCertificates makes an authority that no broker knows.
func NewCertificates() (c Certificates) {
	authority := &x509.Certificate{Subject: pkix.Name{CommonName: "test authority"}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}
	authorityKey := newKey()
	sign := func(subject *x509.Certificate, key *ecdsa.PrivateKey) (certPEM, keyPEM string) {
		subject.NotBefore, subject.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
		return toPEM("CERTIFICATE", sure(x509.CreateCertificate(rand.Reader, subject, authority, key.Public(), authorityKey))),
			toPEM("PRIVATE KEY", sure(x509.MarshalPKCS8PrivateKey(key)))
	}
	c.CA, _ = sign(authority, authorityKey)
	c.ServerCert, c.ServerKey = sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: "test broker"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}, newKey())
	c.ClientCert, c.ClientKey = sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: Username}, KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}, newKey())
	return c
}

// Trusting verifies the server, and suits an endpoint's TLS field.
func (c Certificates) Trusting() (*tls.Config, error) {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(c.CA))
	return &tls.Config{RootCAs: roots}, nil
}

// Mutual also presents the client's certificate.
func (c Certificates) Mutual() (*tls.Config, error) {
	config := sure(c.Trusting())
	client, err := tls.X509KeyPair([]byte(c.ClientCert), []byte(c.ClientKey))
	config.Certificates = []tls.Certificate{client}
	return config, err
}

func newKey() *ecdsa.PrivateKey { return sure(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)) }

func toPEM(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

// sure is for calls that fail only on arguments that this file never gives.
func sure[Result any](result Result, err error) Result {
	if err != nil {
		panic(err)
	}
	return result
}
