package local_test

import (
	"fmt"
	"testing"

	"github.com/wasmrouter/wasmrouter/router"
	"github.com/wasmrouter/wasmrouter/store/local"
	"github.com/wasmrouter/wasmrouter/store/storetest"
)

func TestADeepBacklogWithGapsIsReadInOrderAndClosesMidway(t *testing.T) {
	options := local.Options{Dir: t.TempDir()}
	session := func(use func(router.StoredLog, router.Queue)) {
		store, err := local.Open(options)
		storetest.Must(t, err)
		log := storetest.OpenLog(t, store, storetest.Spec("a"))
		use(log, log.Queue("a"))
		storetest.Must(t, store.Close())
	}
	var left []string
	session(func(log router.StoredLog, queue router.Queue) {
		var entries []*router.Entry
		for n := range 10_000 {
			entries = append(entries, storetest.Entry(fmt.Sprint(n), "a"))
		}
		storetest.Append(t, log, entries...)
		var change router.Change
		for n, entry := range storetest.ReadAll(t, queue) {
			if n%3 == 0 {
				change.Finished = append(change.Finished, entry)
			} else {
				left = append(left, entry.Message.ID)
			}
		}
		storetest.Must(t, queue.Apply(&change))
	})
	session(func(_ router.StoredLog, queue router.Queue) {
		_, err := queue.Read(make([]*router.Entry, 0, 1), 1)
		storetest.Must(t, err)
	})
	session(func(_ router.StoredLog, queue router.Queue) { storetest.Expect(t, queue, left...) })
}
