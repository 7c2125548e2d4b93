package router

import (
	"crypto/sha256"
	"errors"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/message"
)

// An entry has two 128-bit names. Its Key says that two sends are one, and never
// rests on a producer's word. Its Identity says that two deliveries are one,
// which only exactly-once asks, and there the producer's word is the point.
//
// Stores keep both, so what goes into them must not change between releases.

func contentOf(m *message.Message) bridge.Key {
	sum := sha256.Sum256(m.Body)
	return bridge.Key(sum[:])
}

// siblings names the parts of a split. A name follows the content and not the
// place, so that a filter which comes to split differently cannot make a new
// part pass for one that has been seen.
type siblings map[bridge.Key]uint64

func (s siblings) name(parent bridge.Key, part *message.Message) bridge.Key {
	content := contentOf(part)
	key := bridge.KeyOf(string(parent[:]), string(content[:]))
	s[key]++
	return key.At(s[key])
}

func keyByContent(parts []*Entry) {
	names := siblings{}
	for _, part := range parts {
		part.Key, part.Filtered, part.Original = names.name(part.Key, part.Message), true, nil
	}
}

var errNoIdentity = errors.New("exactly_once needs an identity, but the message has no ID and its broker gives it none; " +
	"have the producer set one, or extract one with a filter")

// identify gives the parts of one message their identities.
func identify(parts []*Entry, raw rawMessage) error {
	var uses map[string]int
	var names siblings
	if len(parts) > 1 {
		uses, names = map[string]int{raw.message.ID: 1}, siblings{}
		for _, part := range parts {
			uses[part.Message.ID]++
		}
	}
	for _, part := range parts {
		switch id := part.Message.ID; {
		case raw.replay != nil: // its ID has been seen, and must not stop it
			part.Identity = part.Key
		case id != "" && uses[id] > 1: // the ID is the whole message's, not this part's
			part.Identity = names.name(bridge.KeyOf("id", id), part.Message)
		case id != "":
			part.Identity = bridge.KeyOf("id", id)
		case raw.keyIsBrokers:
			part.Identity = part.Key
		default:
			return errNoIdentity
		}
	}
	return nil
}

// failureIdentity keeps a redelivery of a failed message from being stored twice,
// without using up the identity that the message will have when it passes.
func failureIdentity(raw rawMessage) bridge.Key {
	switch {
	case raw.keyIsBrokers || raw.replay != nil:
		return failureIdentityOfKey(raw.key)
	case raw.message.ID != "":
		content := contentOf(raw.message)
		return bridge.KeyOf("failed", raw.message.ID, string(content[:]))
	default:
		return bridge.Key{}
	}
}

func branchSalt(destination string) bridge.Key { return bridge.KeyOf("to", destination) }

func failureIdentityOfKey(key bridge.Key) bridge.Key { return bridge.KeyOf("failed", string(key[:])) }
