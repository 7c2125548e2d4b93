package config_test

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"math/big"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nkeys"
	"golang.org/x/text/encoding/unicode"

	"github.com/wasmrouter/wasmrouter/config"
)

var waysToSave = map[string]func(string) string{
	"clean": func(text string) string { return text },
	"CRLF":  func(text string) string { return strings.ReplaceAll(text+"\n", "\n", "\r\n") },
	"CR":    func(text string) string { return strings.ReplaceAll(text+"\n", "\n", "\r") },
	"BOM":   func(text string) string { return "\ufeff" + text + "\n\n" },
	"UTF-16": func(text string) string {
		encoded, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
		return encoded
	},
}

func withBroker(lines ...string) string {
	return route("") + "broker \"c\" {\n" + strings.Join(lines, "\n") + "\n}\n"
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	clean := "# a comment\n" + route("held_retry = \"1m\u00a030s\"\nmax_message_size = \"4 kib\"\norder = \"TOTAL \"") +
		"broker \"c\" {\n url = \"NATS://c\"\n create = \"True\"\n password = file(\"secret\")\n username = <<EOT\nme\nEOT\n}"
	for name, save := range waysToSave {
		t.Run(name, func(t *testing.T) {
			loaded := mustLoad(t, "ROUTER.HCL", save(clean), "secret", save("pä ss "),
				".router.hcl", "a copy", "#router.hcl#", "a copy", "router.hcl~", "a copy", "router.hcl.bak", "a copy")
			r, c := loaded.Routes[0], loaded.Brokers[2]
			if r.HeldRetry != 90*time.Second || r.MaxMessageSize != 4096 || r.Order != config.OrderTotal || c.Password != "pä ss " || c.Username != "me\n" || !c.Create {
				t.Errorf("got %+v and %+v", r, c)
			}
		})
	}
}

func TestWhatCannotBeSeenIsNamed(t *testing.T) {
	for text, want := range map[string]string{
		route("\u00a0\u00a0tries = 1"):                        "non-breaking space or other character that cannot be seen (U+00A0)",
		route("") + "\ufeff# a second file":                   "U+FEFF",
		route("order_by = \"customer\u200b\""):                "U+200B",
		route(`for_each = ["a\u001b[2J"]`):                    "U+001B",
		route(`to "b" { queue = "\u202e${message.type}" }`):   "U+202E",
		strings.Replace(route(""), `"r"`, `"r\nok"`, 1):       "U+000A",
		route(`order_by = “customer”`):                        "Curly quotes",
		withBroker(`url = "nats://c"`, `password = “x”`):      "Curly quotes",
		withBroker(`url = "nats://c"`, "password = \"\xe4\""): "Save it as UTF-8",
		strings.Join(strings.Split(route(""), ""), "\x00"):    "Save it as UTF-8",
		withBroker(`url = "nats://c"`, `create = TRUE`):       "Write it as true",
		route(`max_message_size = "4.000"`):                   "It must be a size",

		withBroker(`url = "nats://u:${env("SURELY_NOT_SET")}@c"`):            "SURELY_NOT_SET is not set",
		withBroker(`url = "nats://c"`, `password = trimspace(file("gone"))`): "no such file",
	} {
		report := problemsOf(t, text).Error()
		if !strings.Contains(report, "has a problem") || !strings.Contains(report, want) || strings.ContainsAny(report, "\x1b\u202e") {
			t.Errorf("want one problem with %q for\n%s\ngot: %s", want, text, report)
		}
	}
}

func TestAPasswordArrivesByteForByte(t *testing.T) {
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "${", "$${", "%{", "%%{").Replace
	for _, password := range []string{`p@:/#?%$ ${x} %{y} \n "z"`, "pä😀", "pa\u0308ss \u212b"} {
		t.Setenv("PASSWORD", password+"\r\n")
		t.Setenv("ROUTER_VAR_password", password+"\n")
		t.Setenv("URL", "amqp://u:"+strings.ReplaceAll(password, "%", "%25")+"@c")
		ways := []string{
			`url = env("URL")`,
			`url = "amqp://u:${replace(env("PASSWORD"), "%", "%25")}@c"`,
			fmt.Sprintf(`url = "https://%s@c/hook"`, quote(url.UserPassword("u", password).String())),
		}
		for _, value := range []string{`"` + quote(password) + `"`, `env("PASSWORD")`, `file("secret")`, `var.password`} {
			ways = append(ways, "url = \"amqp://c\"\npassword = "+value)
		}
		for _, way := range ways {
			c := mustLoad(t, "router.hcl", withBroker(way)+`variable "password" {}`, "secret", password+"\n").Brokers[2]
			if c.Password != password || c.URL.Host != "c" {
				t.Errorf("%s gives %+q at %s, not %+q", way, c.Password, c.URL.Host, password)
			}
		}
	}
}

func TestAnAtSignInAWebhookURL(t *testing.T) {
	const refused = ""
	for text, want := range map[string]string{
		"https://u:p@ss@host/hook":   "u p@ss https://host/hook",
		"https://u:p/a#s?s@host/a":   "u p/a#s?s https://host/a",
		"https://host/users/@me":     "  https://host/users/@me",
		"https://host?to=a@b.test":   "  https://host?to=a@b.test",
		"http://127.0.0.1:80/@me":    "  http://127.0.0.1:80/@me",
		"https://u:123/word@host/a":  refused,
		"https://u:p@ss/word@host/a": refused,
	} {
		got := refused
		if broker, err := config.ParseBrokerURL(text); err == nil {
			got = fmt.Sprint(broker.Username, " ", broker.Password, " ", broker.URL)
		}
		if got != want {
			t.Errorf("%s is read as %q, not %q", text, got, want)
		}
	}
}

func TestPEMFilesAsPeopleSaveThem(t *testing.T) {
	public, private, _ := ed25519.GenerateKey(nil) // a failure shows below
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	certificate, _ := x509.CreateCertificate(nil, template, template, public, private)
	key, _ := x509.MarshalPKCS8PrivateKey(private)
	clean := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})) + string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))
	text := withBroker(`url = "amqps://c"`, "tls {", `ca = "all.pem"`, `cert = file("all.pem")`, `key = "all.pem"`, "}")
	for _, save := range waysToSave {
		mustLoad(t, "router.hcl", text, "all.pem", save(strings.TrimSpace(clean)))
		mustLoad(t, "router.hcl", text, "all.pem", save(strings.ReplaceAll("\n"+clean, "\n", " \n \u00a0")))
	}
	if _, err := load(t, "router.hcl", text, "all.pem", strings.ReplaceAll(clean, "PRIVATE", "ENCRYPTED PRIVATE")); err == nil || !strings.Contains(err.Error(), "passphrase") {
		t.Errorf("for an encrypted key: %v", err)
	}
}

func TestCredentialsThatTheClientWouldMisreadAreRefused(t *testing.T) {
	account, _ := nkeys.CreateAccount() // a failure shows below
	user, _ := nkeys.CreateUser()
	name, _ := user.PublicKey()
	seed, _ := user.Seed()
	token, _ := jwt.NewUserClaims(name).Encode(account)
	file, _ := jwt.FormatUserConfig(token, seed)
	text, clean := withBroker(`url = "nats://c"`, `credentials = "user.creds"`), string(file)
	for _, way := range []string{"clean", "CRLF", "BOM"} {
		mustLoad(t, "router.hcl", text, "user.creds", waysToSave[way](clean))
	}
	for _, content := range []string{waysToSave["CR"](clean), waysToSave["UTF-16"](clean), strings.ReplaceAll(clean, "\n", " \n"), token, ""} {
		if _, err := load(t, "router.hcl", text, "user.creds", content); err == nil || !strings.Contains(err.Error(), "as nsc wrote them") {
			t.Errorf("for %q: %v", content, err)
		}
	}
}
