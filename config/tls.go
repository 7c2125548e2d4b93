package config

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// TLS is a tls block. CA, Cert and Key are each the path of a PEM file, or the PEM itself.
type TLS struct {
	CA, Cert, Key string
	// ServerName, if set, is the name that the broker's certificate must have.
	ServerName string
}

// Load reads the files as they are now.
func (t *TLS) Load() (*tls.Config, error) {
	config := &tls.Config{ServerName: t.ServerName}
	if t.CA != "" {
		authorities, err := readPEM(t.CA)
		if err != nil {
			return nil, fmt.Errorf("ca: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(authorities) {
			return nil, errors.New("ca has no certificate in PEM form")
		}
	}
	if t.Cert == "" && t.Key == "" {
		return config, nil
	}
	if t.Cert == "" || t.Key == "" {
		return nil, errors.New("cert and key go together; they may name one file")
	}
	certificate, err := readPEM(t.Cert)
	if err != nil {
		return nil, fmt.Errorf("cert: %w", err)
	}
	key, err := readPEM(t.Key)
	if err != nil {
		return nil, fmt.Errorf("key must be a PEM file or its text: %w", withoutPath(err))
	}
	if bytes.Contains(key, []byte("ENCRYPTED PRIVATE KEY")) || bytes.Contains(key, []byte("Proc-Type: 4,ENCRYPTED")) {
		return nil, errors.New("key has a passphrase; take it off with `openssl pkey -in KEY -out NEW`")
	}
	pair, err := tls.X509KeyPair(certificate, key)
	if err != nil {
		return nil, fmt.Errorf("cert and key: %w", err)
	}
	config.Certificates = []tls.Certificate{pair}
	return config, nil
}

func isPEM(text string) bool { return strings.Contains(text, "-----BEGIN") }

// indents come with a heredoc, YAML or a web page, and hide a block from the decoder.
var indents = regexp.MustCompile(`(?m)^[\t\p{Zs}]+|[\t\p{Zs}]+$`)

func readPEM(pathOrPEM string) (text []byte, err error) {
	if text = []byte(pathOrPEM); !isPEM(pathOrPEM) {
		text, err = readFile(pathOrPEM, maxTextFile)
	}
	text, err = asText(text, err)
	return indents.ReplaceAll(text, nil), err
}

var encryptedSchemes = map[Protocol]string{AMQP: "amqps", STOMP: "stomp+ssl", NATS: "tls", HTTP: "https"}

// security reads a broker's tls block and credentials.
func (b *block) security(broker *Broker) {
	if path := b.name("credentials"); path != "" {
		broker.Credentials = b.path(path)
		if broker.Protocol != NATS && broker.Protocol != "" || broker.Listen {
			b.refuse("credentials", "A .creds file is for connecting to NATS.")
		} else if err := CheckCredentials(broker.Credentials); err != nil {
			b.invalid("credentials", sentence(err))
		}
	}
	inner := b.single("tls", "")
	if inner == nil {
		return
	}
	defer inner.close()
	file := func(name string) string {
		text, _ := inner.text(name)
		if text == "" || isPEM(text) {
			return text
		}
		return b.path(text)
	}
	broker.TLS = &TLS{CA: file("ca"), Cert: file("cert"), Key: file("key"), ServerName: inner.name("server_name")}
	encrypted := encryptedSchemes[broker.Protocol]
	if broker.Listen && broker.Protocol == NATS {
		b.problem(inner.header, "The router's own broker has no TLS", "Keep it on loopback, or run a NATS server of your own.")
	} else if broker.URL != nil && slices.ContainsFunc(append(broker.Fallbacks, broker.URL), func(u *url.URL) bool { return u.Scheme != encrypted }) {
		b.problem(inner.header, "A tls block for a URL that is not encrypted", fmt.Sprintf("Start the URL with %s://.", encrypted))
	} else if _, err := broker.TLS.Load(); err != nil {
		b.problem(inner.header, "Invalid tls in "+b.title, sentence(err))
	}
}
