package streamlog

import (
	"slices"
	"sort"
)

// ranges is a set of numbers, as spans in order that do not touch.
type ranges struct {
	spans []span
	count uint64
}

// reaching is the index of the first span that ends at n or later.
func (r *ranges) reaching(n uint64) int {
	return sort.Search(len(r.spans), func(i int) bool { return r.spans[i].end() >= n })
}

// nextGap is the first number from n on that is not in the set.
func (r *ranges) nextGap(n uint64) uint64 {
	if i := r.reaching(n); i < len(r.spans) && r.spans[i].first <= n {
		return r.spans[i].end()
	}
	return n
}

func (r *ranges) has(s span) bool { return r.nextGap(s.first) >= s.end() }

// isNew reports whether a span has numbers, and the set none of them.
func (r *ranges) isNew(s span) bool {
	next := r.reaching(s.first + 1)
	return s.end() > s.first && (next == len(r.spans) || r.spans[next].first >= s.end())
}

// add takes a span that is new.
func (r *ranges) add(s span) {
	r.count += s.count
	from := r.reaching(s.first)
	to := from
	for ; to < len(r.spans) && r.spans[to].first <= s.end(); to++ {
		s = span{min(s.first, r.spans[to].first), s.count + r.spans[to].count}
	}
	r.spans = slices.Replace(r.spans, from, to, s)
}
