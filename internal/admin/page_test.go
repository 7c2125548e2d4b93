package admin

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/message"
	"github.com/wasmrouter/wasmrouter/router"
)

const markup = `<img src=x onerror="window.injected=1"><script>window.injected=1</script>`

func TestPageShowsMarkupAsTextAndRetriesAndSkips(t *testing.T) {
	t.Parallel()
	b, f, filter := newBrowser(t), newFixture(t), &picky{}
	from, to := f.queue(), f.queue()
	pipeline := f.add("<i>orders</i>", from, []router.Filter{filter}, router.Destination{Name: "<u>cloud</u>", Place: to})
	f.run(pipeline)
	toSkip := inUnit("a&unit=b\xff"+markup, "bad "+markup)
	toSkip.Properties.Set("account", message.LongValue(9007199254740993))
	f.send(from, toSkip, inUnit(toSkip.GroupID, "after the skip"), inUnit("b", "bad for now"))

	b.open("http://" + f.server.address)
	b.awaitText("#login", "Paste the admin token")
	b.typeInto("#token", "guess")
	b.click("#login button")
	b.awaitText("#refusal", "refused the token")
	b.typeInto("#token", f.token)
	b.click("#login button")
	b.awaitText("#troubles", "<i>orders</i> → <u>cloud</u>", "2 units held")
	b.awaitText("#verdict", "1 of 1 route needs attention")
	b.awaitText(".unit:nth-child(1) b", markup)
	b.awaitText(".unit:nth-child(1) .reason", "bad "+markup)
	b.awaitText(".unit:nth-child(2)", "bad for now")

	b.click(".unit:nth-child(1) .skip")
	b.awaitText("dialog", "discards this message", "9007199254740993")
	b.awaitText("#unit-body", "bad "+markup)
	b.screenshot("skip")
	b.await(`!window.injected && !document.querySelector("body :is(img, script, i, u)")`)
	b.click("#unit-close")

	filter.passes.Store("bad for now", true)
	b.click(".unit:nth-child(2) .retry")
	f.expectNext(to, "bad for now")
	b.awaitText("#troubles", "1 unit held")
	b.await(`document.querySelectorAll(".unit").length == 1`)
	if skipped := pipeline.Status().Destinations[0].Skipped; skipped != 0 {
		t.Fatalf("%d skipped without a confirmation", skipped)
	}

	b.click(".unit .skip")
	b.awaitText("#unit-confirm", "Discard")
	b.click("#unit-confirm")
	f.expectNext(to, "after the skip")
	b.awaitText("#verdict", "Nothing is stuck")

	f.server.Close()
	b.awaitText("#verdict", "does not answer")
}

func TestPageWithTrafficAndThenManyRoutes(t *testing.T) {
	t.Parallel()
	b, f := newBrowser(t), newFixture(t)
	orders, invoices := f.queue(), f.queue()
	missing := testbroker.NATS.Shared(t).MissingQueue(testbroker.QueueOptions{})
	missing.Name = "invoices"
	f.run(f.add("orders", orders, []router.Filter{&picky{}},
		router.Destination{Name: "cloud/orders", Place: f.queue()}))
	f.run(f.add("invoices", invoices, nil, router.Destination{Name: "cloud/audit", Place: f.queue()}, router.Destination{Name: "cloud/invoices", Place: f.place(missing)}))
	f.send(orders, inUnit("customer-42", "bad order: it has no id"))
	f.send(invoices, inUnit("", "invoice"))

	b.open(f.client(f.token).PageURL())
	b.awaitText("#troubles", "orders → cloud/orders", "invoices → cloud/invoices")
	b.await(`location.hash == ""`)
	points := 2
	if *screenshots != "" {
		points = 20
	}
	eventually(t, "the chart shows the traffic", func() bool {
		f.send(orders, slices.Repeat([]*message.Message{inUnit("", "order")}, 20)...)
		return evaluate[bool](b, fmt.Sprintf(`const line = [...document.querySelector("#rates .out").points];
			line.length >= %d && line.some((point) => point.y < 50) && document.querySelector(".arrow.moving") != null`, points))
	})
	b.resize(1100, 800)
	b.screenshot("stuck")

	for n := range 198 {
		f.add(fmt.Sprint("shop/", n), orders, nil, router.Destination{Name: "cloud/shop", Place: invoices})
	}
	f.change(func() { f.reloadError = errors.New("router.hcl:3: " + markup) })
	b.awaitText("#route-count", "200")
	b.awaitText("#troubles", "The last reload was refused", markup, "and 195 more")
	b.screenshot("many")
	b.typeInto("#search", "shop/19")
	b.awaitText("#route-count", "9 of 200")
	b.resize(420, 1300)
	b.screenshot("narrow")
	b.await("document.documentElement.scrollWidth <= innerWidth")
}
