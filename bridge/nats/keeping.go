package nats

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/nats-io/nats.go/jetstream"
)

// checkKeeps refuses a stream that would confirm a message, and then drop it unread.
func (q *queue) checkKeeps(ctx context.Context) error {
	config := q.info.Config
	// Unlike a log, such a stream has nothing to discard but what is yet to be consumed.
	keepsOnlyUnread, discardsOld := config.Retention != jetstream.LimitsPolicy, config.Discard == jetstream.DiscardOld
	switch {
	case config.NoAck:
		return fmt.Errorf("stream %q confirms nothing, so a message could be lost unnoticed: turn its no_ack off", config.Name)
	case q.isTopic():
		return nil
	case keepsOnlyUnread && discardsOld && (config.MaxMsgs > 0 || config.MaxBytes > 0):
		return fmt.Errorf("stream %q discards unread messages when it is full: set its discard to new", config.Name)
	case keepsOnlyUnread && !config.DiscardNewPerSubject && config.MaxMsgsPerSubject > 0:
		return fmt.Errorf("stream %q discards unread messages past its max_msgs_per_subject: set its discard to new, with discard_new_per_subject", config.Name)
	case config.Retention == jetstream.InterestPolicy:
		return q.checkInterest(ctx)
	}
	return nil
}

func (q *queue) checkInterest(ctx context.Context) error {
	consumers, err := ask(ctx, q.link, func(ctx context.Context) ([]*jetstream.ConsumerInfo, error) {
		listing := q.stream.ListConsumers(ctx)
		return gather(listing.Info()), listing.Err()
	})
	if err != nil {
		return fmt.Errorf("cannot list the consumers of stream %q: %w", q.info.Config.Name, err)
	}
	stored := storedAs(q.info.Config, q.subject)
	for _, consumer := range consumers {
		filters := consumer.Config.FilterSubjects
		if len(filters) == 0 {
			filters = []string{cmp.Or(consumer.Config.FilterSubject, allSubjects)}
		}
		if slices.ContainsFunc(filters, func(filter string) bool { return overlap(filter, stored) }) {
			return nil
		}
	}
	return fmt.Errorf("stream %q has interest retention and no consumer of %q, so it would discard every message: add a consumer", q.info.Config.Name, stored)
}

// storedAs returns a pattern for whatever the stream's transform makes of a subject, if that applies to all of it.
func storedAs(config jetstream.StreamConfig, subject string) string {
	transform := config.SubjectTransform
	if transform == nil || !covers(cmp.Or(transform.Source, allSubjects), subject) {
		return subject
	}
	tokens := strings.Split(transform.Destination, ".")
	// A function may give any number of tokens.
	if at := slices.IndexFunc(tokens, func(token string) bool { return strings.ContainsAny(token, "{$") }); at >= 0 {
		tokens = append(tokens[:at], allSubjects)
	}
	return strings.Join(tokens, ".")
}

// storesElsewhere reports whether no message of the stream can have the subject.
func storesElsewhere(config jetstream.StreamConfig, subject string) bool {
	return len(config.Sources) == 0 && !overlap(storedAs(config, subject), subject)
}

// overlap reports whether some subject matches both patterns.
func overlap(one, other string) bool {
	these, those := strings.Split(one, "."), strings.Split(other, ".")
	for i := range min(len(these), len(those)) {
		if these[i] == ">" || those[i] == ">" {
			return true
		}
		if these[i] != those[i] && these[i] != "*" && those[i] != "*" {
			return false
		}
	}
	return len(these) == len(those)
}
