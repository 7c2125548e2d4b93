package http_test

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
	httpbridge "github.com/wasmrouter/wasmrouter/bridge/http"
	"github.com/wasmrouter/wasmrouter/internal/compress"
	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/message"
)

func TestHeadersBecomeFieldsAndProperties(t *testing.T) {
	l := listen(t, httpbridge.ListenOptions{})
	source := attach(t, l, "r", orders, 10)
	// The second request reuses the connection.
	for _, name := range []string{"orderId", "orderID"} {
		answered := post(l, "/queues/orders", "hello", "region: EU", "Customer: c1", name+": 7", "Jms_bea_unitoforder: u", "jmstype: order",
			"CE-ID: e1", "Traceparent: 00-ab", `Idempotency-Key: "k1"`, "Content-Encoding: br", "User-Agent: curl/8.0",
			"Content-Type: application/x-www-form-urlencoded", "Authorization: Bearer x", "Cookie: a=b", "X-Forwarded-For: y", "Proxy-Authorization: z")
		m := accept(t, source)
		(<-answered).expect(t, 204, "")
		want := map[string]string{"region": "EU", "customer": "c1", name: "7", "JMS_BEA_UnitOfOrder": "u", "ce-id": "e1", "traceparent": "00-ab"}
		for name, value := range want {
			if got, _ := m.Properties.Get(name); !got.Equal(message.UntypedValue(value)) {
				t.Errorf("%s is %v, want %s", name, got, value)
			}
		}
		if len(m.Properties) != len(want) || m.ID != "k1" || m.Type != "order" || m.ContentType != "" || m.ContentEncoding != "br" || m.Destination != orders {
			t.Errorf("got %+v", m)
		}
	}
}

func TestAPipelinedRequestIsRefusedRatherThanMisread(t *testing.T) {
	l := listen(t, httpbridge.ListenOptions{})
	source := attach(t, l, "r", orders, 10)
	c, err := net.Dial("tcp", l.URL().Host)
	must(t, err)
	defer c.Close()
	_, err = c.Write([]byte(strings.Repeat("POST /queues/orders HTTP/1.1\r\nHost: localhost\r\norderId: 1\r\nContent-Length: 1\r\n\r\nx", 2)))
	must(t, err)
	accept(t, source)
	reader := bufio.NewReader(c)
	for _, want := range []int{204, 400} {
		response, err := http.ReadResponse(reader, nil)
		must(t, err)
		must(t, response.Body.Close())
		if response.StatusCode != want {
			t.Errorf("got %d, want %d", response.StatusCode, want)
		}
	}
}

func TestOnlyAnAckIsSuccess(t *testing.T) {
	l := listen(t, httpbridge.ListenOptions{Timeout: 300 * time.Millisecond})
	source := attach(t, l, "r", orders, 1)
	answered := post(l, "/queues/orders?batch", "{}\n{}\n{}")
	first := receive(t, source)
	(<-answered).expect(t, 503, "has not confirmed")
	if depth, _ := source.(bridge.Measurer).Depth(t.Context()); len(first) != 1 || depth != 0 {
		t.Errorf("%d were delivered and %d still wait, want 1 and 0", len(first), depth)
	}
	(<-post(l, "/queues/orders", "")).expect(t, 429, "full")
	must(t, source.Ack([]bridge.Tag{first[0].Tag}))

	answered = post(l, "/queues/orders", "")
	receive(t, source)
	must(t, source.Close(t.Context()))
	(<-answered).expect(t, 503, "send it again")
	(<-post(l, "/queues/orders", "")).expect(t, 503, "not taking")
	(<-post(l, "/queues/oders", "")).expect(t, 404, "/queues/orders")
}

func TestATopicGoesToEveryRouteOrNone(t *testing.T) {
	l := listen(t, httpbridge.ListenOptions{})
	all, eu := message.Address{Kind: message.Topic, Name: "o.>"}, message.Address{Kind: message.Topic, Name: "*.eu"}
	l.Expect(httpbridge.Reader{Route: "all", From: all}, httpbridge.Reader{Route: "eu", From: eu})
	first := attach(t, l, "all", all, 10)
	(<-post(l, "/topics/o.eu", "early")).expect(t, 503, `"eu"`)
	(<-post(l, "/topics/o", "")).expect(t, 404, "/topics/o.>")
	(<-post(l, "/topics/o.*", "")).expect(t, 400, "wildcard")

	answered := post(l, "/topics/o.eu", "both")
	second := attach(t, l, "eu", eu, 10)
	for _, source := range []bridge.Source{first, second} {
		if m := accept(t, source); string(m.Body) != "both" || m.Destination.Name != "o.eu" {
			t.Errorf("got %+v", m)
		}
	}
	(<-answered).expect(t, 204, "")

	l.Expect(httpbridge.Reader{Route: "all", From: all})
	must(t, second.Close(t.Context()))
	answered = post(l, "/topics/o.eu", "one")
	accept(t, first)
	(<-answered).expect(t, 204, "")
}

func TestBadInputTakesNothing(t *testing.T) {
	l := listen(t, httpbridge.ListenOptions{MaxMessageSize: 50})
	source := attach(t, l, "r", orders, 10)
	gzip, _ := compress.ForEncoding("gzip")
	bomb, _ := gzip.Compress(make([]byte, 17<<20))
	long := strings.Repeat("x", 51)
	(<-post(l, "/queues/orders", long)).expect(t, 413, "max_message_size")
	(<-post(l, "/queues/orders", "", "big: "+strings.Repeat("x", 200<<10))).expect(t, 431, "")
	(<-post(l, "/queues/orders?bacth", "{}")).expect(t, 400, "bacth")
	(<-post(l, "/queues/orders?batch", "{}\n{\"bdy\":1}")).expect(t, 400, "line 2")
	(<-post(l, "/queues/orders?batch", "{}\n{\"body\":\""+long+"\"}")).expect(t, 413, "message 2")
	(<-post(l, "/queues/orders?batch", strings.Repeat("{}\n", 10_001))).expect(t, 413, "at most")
	(<-post(l, "/queues/orders?batch", string(bomb), "Content-Encoding: gzip")).expect(t, 413, "inflates")
	(<-post(l, "/queues/orders?batch", "{}", "Content-Encoding: br")).expect(t, 415, "br")

	const lines = "{\"body\":\"a\"}\n{\"body\":\"b\"}\n"
	answered := post(l, "/queues/orders", lines, "Content-Type: application/jsonl")
	if m := accept(t, source); string(m.Body) != lines {
		t.Errorf("got %q", m.Body)
	}
	(<-answered).expect(t, 204, "")
}

func TestWebPagesAreKeptOut(t *testing.T) {
	l := listen(t, httpbridge.ListenOptions{})
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	guarded := httpbridge.Serve(socket, httpbridge.Guard(http.NotFoundHandler()), nil, slog.Default())
	defer guarded.Close()
	own := "http://" + socket.Addr().String()
	for _, c := range []struct {
		method          string
		headers         []string
		listener, guard int
	}{
		{"GET", nil, 404, 404},
		{"GET", []string{"Host: localhost:1", "Sec-Fetch-Mode: cors"}, 404, 404},
		{"GET", []string{"Host: rebound.example"}, 403, 403},
		{"POST", []string{"Origin: http://site.example"}, 403, 403},
		{"POST", []string{"Origin: null"}, 403, 403},
		{"POST", []string{"Origin: " + own}, 403, 404},
		{"POST", []string{"Sec-Fetch-Site: same-origin"}, 403, 404},
		{"GET", []string{"Sec-Fetch-Site: same-site"}, 403, 403},
		{"GET", []string{"Sec-Fetch-Site: cross-site", "Sec-Fetch-Mode: navigate", "Sec-Fetch-Dest: document"}, 403, 404},
		{"GET", []string{"Sec-Fetch-Site: cross-site", "Sec-Fetch-Mode: navigate", "Sec-Fetch-Dest: iframe"}, 403, 403},
		{"POST", []string{"Sec-Fetch-Site: cross-site", "Sec-Fetch-Mode: navigate", "Sec-Fetch-Dest: document"}, 403, 403},
	} {
		listener, guard := ask(c.method, l.URL().String(), "", c.headers...), ask(c.method, own, "", c.headers...)
		if listener.status != c.listener || guard.status != c.guard {
			t.Errorf("%+v: got %d and %d", c, listener.status, guard.status)
		}
	}
}

func TestATokenIsDemanded(t *testing.T) {
	address := listen(t, httpbridge.ListenOptions{Token: "secret"}).URL().String()
	ask("GET", address, "").expect(t, 401, "token")
	ask("GET", address, "", "Authorization: Bearer wrong").expect(t, 401, "token")
	ask("GET", address, "", "Authorization: Bearer secret", "Host: router.example").expect(t, 404, "paths")
}

func TestRouterToRouterWithClientCertificates(t *testing.T) {
	certificates := testbroker.SharedCertificates()
	l := listen(t, httpbridge.ListenOptions{Token: "secret", TLS: func() (*tls.Config, error) {
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM([]byte(certificates.CA))
		pair, err := tls.X509KeyPair([]byte(certificates.ServerCert), []byte(certificates.ServerKey))
		return &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{pair}}, err
	}})
	source := attach(t, l, "r", orders, 10)
	endpoint := bridge.Endpoint{URL: l.URL(), Password: "secret", TLS: certificates.Trusting}
	stranger, results := openSink(t, httpbridge.Webhook(endpoint, httpbridge.WebhookOptions{}), orders)
	send(t, stranger, envelope(1, "", "no certificate"))
	results.expect(t, 1, bridge.Unknown)

	endpoint.TLS = certificates.Mutual
	sink, results := openSink(t, httpbridge.Webhook(endpoint, httpbridge.WebhookOptions{}), orders)
	sent := envelope(2, "", "")
	must(t, sent.Message.UnmarshalJSON([]byte(`{"unit":"c42","priority":7,"body":"text","properties":
		{"Region":"EU","region":"é","qty":{"int":3},"Host":"h","authorization":"a","jmstype":"t","a b":" x\n"}}`)))
	send(t, sink, sent)
	got := accept(t, source)
	results.expect(t, 2, bridge.Accepted)
	for _, want := range sent.Message.Properties {
		if value, _ := got.Properties.Get(want.Name); value.String() != want.Value.String() || value.IsText() != want.Value.IsText() {
			t.Errorf("%s is %v, want %v", want.Name, value, want.Value)
		}
	}
	if len(got.Properties) != 7 || got.ID != "" || got.Type != "" || got.GroupID != "c42" || got.Priority.Level() != 7 || got.Kind != sent.Message.Kind {
		t.Errorf("got %+v", got)
	}
}

func TestPullsComeAgainInOrder(t *testing.T) {
	l := listen(t, httpbridge.ListenOptions{})
	sink, results := openSink(t, l, orders)
	pull := func(query string) answer { return ask("GET", l.URL().String()+"/queues/orders?"+query, "") }
	settle := func(a answer, verb string) answer {
		return <-post(l, "/receipts/"+a.header.Get("Router-Receipt")+"/"+verb, "no such customer")
	}
	pull("wait=0s").expect(t, 204, "")
	pull("wait=5").expect(t, 400, "unit")
	send(t, sink, envelope(1, "", "one"), envelope(2, "", "two"), envelope(3, "", "three"))

	stale := pull("ack_within=20ms").expect(t, 200, "one")
	again := pull("").expect(t, 200, "one")
	settle(stale, "ack").expect(t, 410, "comes again")
	send(t, sink, envelope(4, "u", "unit"))
	settle(pull("").expect(t, 200, "unit"), "refuse").expect(t, 204, "")
	if reason := results.expect(t, 4, bridge.Refused).Reason; !strings.Contains(reason.Error(), "no such customer") {
		t.Errorf("got %v", reason)
	}
	settle(again, "release").expect(t, 204, "")
	batch := pull("batch=2").expect(t, 200, `"redeliveries":2`)
	settle(batch, "ack").expect(t, 204, "")
	results.expect(t, 1, bridge.Accepted)
	results.expect(t, 2, bridge.Accepted)
	pull("").expect(t, 200, "three")

	expiring := envelope(5, "v", "late")
	expiring.Message.Expiration = message.Now() + 20
	send(t, sink, expiring)
	results.expect(t, 5, bridge.Skipped)
}

func TestEachPostedMessageHasAnIdentityOfItsOwn(t *testing.T) {
	l := listen(t, httpbridge.ListenOptions{})
	source, origins := attach(t, l, "route", orders, 100), map[bridge.Key]bool{{}: true}
	for _, path := range []string{"/queues/orders", "/queues/orders", "/queues/orders?batch"} {
		answered := post(l, path, "{}\n{}")
		for _, delivery := range receive(t, source) {
			origins[delivery.Origin] = true
			must(t, source.Ack([]bridge.Tag{delivery.Tag}))
		}
		(<-answered).expect(t, 204, "")
	}
	if len(origins) != 1+4 {
		t.Errorf("four messages have %d identities", len(origins)-1)
	}
}

func TestAnyTextSurvivesFromRouterToRouter(t *testing.T) {
	l := listen(t, httpbridge.ListenOptions{})
	source, random := attach(t, l, "r", message.Address{Kind: message.Topic, Name: ">"}, 10), rand.New(rand.NewPCG(1, 2))
	texts := []string{
		"a", "A", "Ab-Cd", "ab-cd", "", " x", "a\r\nb: c", "é", "\xff", "a:b", "\x00", "\t", "a, b", "%41", "Pragma", "no-cache", "Transfer-Encoding", "chunked",
		"Trailer", "Connection", "close", "Content-Length", "Content-type", "Expect", "Origin", "User-Agent", "ROUTER_META", "Ce-Id", "identity",
	}
	text := func() string { return texts[random.IntN(len(texts))] }
	for _, name := range []string{"a b", "a/b", "a?b#c", "a%2Fb", "é\r\n", "a//b"} {
		address := message.Address{Kind: message.Topic, Name: name}
		sink, results := openSink(t, httpbridge.Webhook(bridge.Endpoint{URL: l.URL()}, httpbridge.WebhookOptions{}), address)
		for ref := range uint64(50) {
			sent := envelope(ref, "", text())
			m := sent.Message
			m.ID, m.GroupID, m.ContentType, m.ContentEncoding, m.Destination = text(), text(), text(), text(), address
			for range random.IntN(6) {
				m.Properties.Set(text(), message.UntypedValue(text()))
			}
			send(t, sink, sent)
			got := accept(t, source)
			results.expect(t, ref, bridge.Accepted)
			for _, m := range []*message.Message{m, got} {
				slices.SortFunc(m.Properties, func(a, b message.Property) int { return strings.Compare(a.Name, b.Name) })
			}
			if !reflect.DeepEqual(got, m) {
				t.Fatalf("sent %#v\ngot  %#v", m, got)
			}
		}
	}
}
