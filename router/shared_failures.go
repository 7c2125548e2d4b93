package router

import (
	"encoding/json"
	"slices"
	"strconv"
	"sync"
)

// isSharedFailure reports whether several dispatchers have this failed entry.
func isSharedFailure(entry *Entry) bool { return entry.Failure != "" && len(entry.To) > 1 }

// sharedFailures sees to it that a message which failed before it reached any
// destination makes one dead letter, not one for each. The first dispatcher to
// come to it sends the letter. The others wait for that, because the message is
// held with its unit everywhere if the dead-letter queue refuses it.
type sharedFailures struct {
	log Log

	mu sync.Mutex
	// senders has the destination that is sending each entry's letter.
	senders map[uint64]string
}

// failureNote is kept in the log until every destination has finished the entry.
type failureNote struct {
	DeadLettered bool     `json:"dead_lettered,omitempty"`
	Finished     []string `json:"finished,omitempty"`
}

type deadLetterTurn uint8

const (
	sendForAll deadLetterTurn = iota
	// sendForOne is for when another destination has got past the entry some other way.
	sendForOne
	beingSent
	alreadySent
)

func (s *sharedFailures) claim(entry *Entry, destination string) (deadLetterTurn, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	note, err := s.read(entry)
	sender, claimed := s.senders[entry.Position.Seq]
	switch {
	case note.DeadLettered:
		return alreadySent, err
	case len(note.Finished) > 0:
		return sendForOne, err
	case claimed && sender != destination:
		return beingSent, err
	}
	s.senders[entry.Position.Seq] = destination
	return sendForAll, err
}

// sent ends a destination's claim, if it has one.
func (s *sharedFailures) sent(entry *Entry, destination string, accepted bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.senders[entry.Position.Seq] != destination {
		return nil
	}
	delete(s.senders, entry.Position.Seq)
	if !accepted {
		return nil
	}
	return s.update(entry, func(note *failureNote) { note.DeadLettered = true })
}

func (s *sharedFailures) finished(entry *Entry, destination string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.senders[entry.Position.Seq] == destination {
		delete(s.senders, entry.Position.Seq)
	}
	return s.update(entry, func(note *failureNote) {
		if !slices.Contains(note.Finished, destination) {
			note.Finished = append(note.Finished, destination)
		}
	})
}

func (s *sharedFailures) forget() {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.senders)
}

func failureNoteName(entry *Entry) string {
	return "failure/" + strconv.FormatUint(entry.Position.Seq, 10)
}

func (s *sharedFailures) read(entry *Entry) (note failureNote, err error) {
	content, err := s.log.Note(failureNoteName(entry))
	if err != nil || content == nil {
		return note, err
	}
	err = json.Unmarshal(content, &note)
	return note, err
}

func (s *sharedFailures) update(entry *Entry, edit func(*failureNote)) error {
	note, err := s.read(entry)
	if err != nil {
		return err
	}
	edit(&note)
	var content []byte
	if len(note.Finished) < len(entry.To) {
		if content, err = json.Marshal(note); err != nil {
			return err
		}
	}
	return s.log.SetNote(failureNoteName(entry), content)
}
