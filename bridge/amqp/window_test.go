package amqp

import "testing"

func TestCreditFollowsSize(t *testing.T) {
	w := newWindow(1000, 100_000)
	if first := w.grant(); first != 1 {
		t.Fatalf("with no size known, the credit is %d", first)
	}
	w.arrive(arrival{Size: 10_000})
	if second := w.grant(); second != 9 {
		t.Fatalf("with room for 9, the credit is %d", second)
	}
	w.arrive(arrival{Size: 300_000})
	if more := w.grant(); more != 0 || !w.overflowing() {
		t.Fatalf("far past the limit, it gives %d more and overflowing is %v", more, w.overflowing())
	}
}
