package compress

import "sync"

// maxScratch is the largest buffer that is kept for the next body.
const maxScratch = 4 << 20

var scratch pool[*[]byte]

// pool is a typed sync.Pool whose zero value is ready.
type pool[T any] struct{ idle sync.Pool }

func (p *pool[T]) get(create func() T) T {
	if item, found := p.idle.Get().(T); found {
		return item
	}
	return create()
}

func (p *pool[T]) put(item T) { p.idle.Put(item) }

// must is for calls that fail only on a bad option, and ours are constants.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
