package record_test

import (
	"bytes"
	"fmt"
	"reflect"
	"slices"
	"testing"

	"github.com/klauspost/compress/s2"

	"github.com/wasmrouter/wasmrouter/router"
	"github.com/wasmrouter/wasmrouter/store/internal/record"
	"github.com/wasmrouter/wasmrouter/store/storetest"
)

func read(block []byte) ([]*router.Entry, error) {
	return record.ReadBlock(block, func(int) bool { return true }, func(number uint32) string { return fmt.Sprint(number) })
}

func write(entries []*router.Entry) []byte {
	numbers := map[string]uint32{}
	for _, entry := range entries {
		for _, name := range entry.To {
			var number uint32
			_, _ = fmt.Sscan(name, &number)
			numbers[name] = number
		}
	}
	return record.AppendBlock(nil, entries, numbers)
}

func TestRoundTrip(t *testing.T) {
	want := slices.Concat(storetest.Samples("0", "300"), storetest.Samples(), storetest.Samples("1"))
	got, err := read(write(want))
	storetest.Must(t, err)
	storetest.Equal(t, got, want)
}

// A field that is added to an entry or a message must be stored, or named here.
func TestSamplesHaveEveryField(t *testing.T) {
	notInRecord := []string{"Position", "Parked", "Mended", "Marks"}
	var entries, messages []reflect.Value
	for _, entry := range storetest.Samples("0") {
		entries, messages = append(entries, reflect.ValueOf(*entry)), append(messages, reflect.ValueOf(*entry.Message))
	}
	for _, samples := range [][]reflect.Value{entries, messages} {
		for field := range samples[0].Type().Fields() {
			isSet := func(sample reflect.Value) bool { return !sample.FieldByIndex(field.Index).IsZero() }
			if field.IsExported() && !slices.Contains(notInRecord, field.Name) && !slices.ContainsFunc(samples, isSet) {
				t.Errorf("no sample has %s", field.Name)
			}
		}
	}
}

func TestASizeIsBelievedOnlyIfCompressionCouldGiveIt(t *testing.T) {
	claim := append(record.AppendNumbers(nil, 1<<30), "and little else"...)
	storetest.Frugal(t, len(claim), func() {
		if _, err := read(claim); err == nil {
			t.Error("it was read")
		}
	})
	zeros := storetest.Entry("zeros", "0")
	zeros.Message.Body = make([]byte, 17<<20)
	got, err := read(write([]*router.Entry{zeros}))
	if storetest.Must(t, err); !bytes.Equal(got[0].Message.Body, zeros.Message.Body) {
		t.Error("the body has changed")
	}
}

// FuzzReadBlock works on the plain bytes, since few changes to compressed ones would reach the decoder.
func FuzzReadBlock(f *testing.F) {
	for samples := range slices.Chunk(storetest.Samples("0", "1"), 2) {
		plain, err := s2.Decode(nil, write(samples))
		storetest.Must(f, err)
		f.Add(plain)
	}
	f.Fuzz(func(t *testing.T, plain []byte) {
		var entries []*router.Entry
		var err error
		if storetest.Frugal(t, len(plain), func() { entries, err = read(s2.Encode(nil, plain)) }); err != nil {
			return
		}
		block := write(entries)
		again, err := read(block)
		if storetest.Must(t, err); !bytes.Equal(write(again), block) {
			t.Fatal("entries changed on their way through a block")
		}
		for _, entry := range entries {
			_, _ = entry.Message.MarshalJSON() // as an export would; it must not panic
		}
	})
}
