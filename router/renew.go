package router

import (
	"context"
	"fmt"
	"slices"
)

// renewWornLetters keeps replays from using up the deliveries of the letters that
// they pass over. Once one is worn, it sends them all to the back of the queue as
// new messages, in order, and returns how many.
func (r *replay) renewWornLetters(ctx context.Context) (int, error) {
	if !slices.ContainsFunc(r.staying, isWorn) {
		return 0, nil
	}
	back := &courier{place: *r.pipeline.route.DeadLetter}
	defer back.close()
	for i, letter := range r.staying {
		if err := back.deliver(ctx, letter.Message); err != nil {
			return i, fmt.Errorf("renewing dead letters that the broker would soon discard: %w", err)
		}
		r.attached.acks.put(letter.Tag)
	}
	return len(r.staying), nil
}
