package stomp

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/go-stomp/stomp/v3/frame"

	"github.com/wasmrouter/wasmrouter/internal/wire"
)

// frame.Reader buffers whatever a peer sends, and cannot go on after a frame
// that it dislikes. This reader keeps only so much of a frame, and passes over
// the rest, so that one message cannot stop those behind it.

const (
	// maxHead is how many bytes of a frame's headers are kept.
	maxHead = 2 * wire.MaxMeta
	// maxSkippedHead is how many are read before the peer is taken for broken.
	maxSkippedHead = 8 * maxHead
	// maxHeaders is how many headers are kept, since each takes headerCost bytes of memory besides its text.
	maxHeaders = 1 << 14
	headerCost = 64
	// maxReplyBody is the largest body that is kept of any frame but a message.
	maxReplyBody = 64 << 10
)

var errHeadTooLarge = fmt.Errorf("its headers are larger than %d bytes, or more than %d", maxHead, maxHeaders)

// inbound is a frame from the broker. It is valid until the next is read, but
// its strings and body may be kept.
type inbound struct {
	command string
	headers []wire.Header
	body    []byte
	// sized says that the frame had a content-length.
	sized bool
	// size is the bytes of memory that the frame holds.
	size int
	// damage says why the frame is not whole.
	damage error
}

// header is the first value of that name, which is the one that counts.
func (f *inbound) header(name string) string {
	for _, header := range f.headers {
		if header.Name == name {
			return header.Value
		}
	}
	return ""
}

type frameReader struct {
	in      *bufio.Reader
	maxBody int
	// rawNames says that the broker escapes values only, so a name may have a colon.
	rawNames bool

	head    []byte
	current inbound
	// unread is what is left of an oversized body: so many bytes, then all up to
	// a NUL. It is passed over on the next read, so that the refusal is quick.
	unread    int
	hasUnread bool
}

func (r *frameReader) read() (*inbound, error) {
	if err := r.skipUnread(); err != nil {
		return nil, err
	}
	f := &r.current
	*f = inbound{headers: f.headers[:0]}
	if err := r.readHead(f); err != nil {
		return nil, err
	}
	r.parseHead(f)
	limit := maxReplyBody
	switch f.command {
	case frame.MESSAGE:
		limit = r.maxBody
	case frame.CONNECTED, frame.RECEIPT, frame.ERROR:
	default:
		return nil, fmt.Errorf("the peer does not speak STOMP: it sent %.20q", f.command)
	}
	err := r.readBody(f, limit)
	f.size = len(r.head) + headerCost*len(f.headers) + len(f.body)
	return f, err
}

func (r *frameReader) skipUnread() error {
	if !r.hasUnread {
		return nil
	}
	r.hasUnread = false
	if _, err := r.in.Discard(r.unread); err != nil {
		return err
	}
	for {
		if _, err := r.in.ReadSlice(0); !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}
	}
}

// readHead collects the command and header lines, passing over heart-beats.
func (r *frameReader) readHead(f *inbound) error {
	r.head = r.head[:0]
	lineStart, lines, skipping := 0, 0, false
	var hasLength, hasAck bool
	for seen := 0; seen <= maxSkippedHead; {
		piece, err := r.in.ReadSlice('\n')
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}
		wholeLine := err == nil && lineStart == len(r.head) && !skipping
		if wholeLine && (len(piece) == 1 || string(piece) == "\r\n") {
			if seen > 0 {
				return nil
			}
			continue
		}
		seen += len(piece)
		// Without these, the frame's end could not be found, or it could not be acknowledged.
		vital := wholeLine && (isFirst(piece, frame.ContentLength+":", &hasLength) || isFirst(piece, frame.Ack+":", &hasAck))
		if !skipping && (len(r.head)+len(piece) > maxHead || lines > maxHeaders) && !vital {
			r.head, skipping, f.damage = r.head[:lineStart], true, errHeadTooLarge
		}
		if !skipping {
			r.head = append(r.head, piece...)
		}
		if err == nil {
			lineStart, lines, skipping = len(r.head), lines+1, false
		}
	}
	return fmt.Errorf("the broker sent more than %d bytes of headers in one frame", maxSkippedHead)
}

// isFirst reports whether a line is the first with that prefix, which is the one that counts.
func isFirst(line []byte, prefix string, seen *bool) bool {
	first := !*seen && bytes.HasPrefix(line, []byte(prefix))
	*seen = *seen || first
	return first
}

func (r *frameReader) parseHead(f *inbound) {
	first := true
	for line := range strings.Lines(string(r.head)) {
		line = strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r")
		if first {
			f.command, first = line, false
			continue
		}
		colon := strings.IndexByte(line, ':')
		if r.rawNames {
			colon = strings.LastIndexByte(line, ':')
		}
		if colon < 0 {
			f.damage = fmt.Errorf("its header %.40q has no value", line)
			continue
		}
		name := line[:colon]
		if !r.rawNames {
			name = unescape(name)
		}
		f.headers = append(f.headers, wire.Header{Name: name, Value: unescape(line[colon+1:])})
	}
}

var unescaper = strings.NewReplacer(`\c`, ":", `\n`, "\n", `\r`, "\r", `\\`, `\`)

func unescape(text string) string {
	if !strings.Contains(text, `\`) {
		return text
	}
	return unescaper.Replace(text)
}

func (r *frameReader) readBody(f *inbound, limit int) error {
	stated := f.header(frame.ContentLength)
	if stated == "" {
		// Java's encoding of text can be twice as long as the text.
		return r.readUntilNUL(f, 2*limit)
	}
	f.sized = true
	length, err := strconv.Atoi(strings.TrimSpace(stated))
	if err != nil || length < 0 {
		return fmt.Errorf("the broker sent a content-length of %.40q", stated)
	}
	if length > limit {
		r.unread, r.hasUnread = length, true
		f.damage = fmt.Errorf("its body of %d bytes is larger than max_message_size, %d", length, limit)
		return nil
	}
	body := make([]byte, length+1)
	if _, err := io.ReadFull(r.in, body); err != nil {
		return err
	}
	if body[length] != 0 {
		return errors.New("the broker sent a frame that is longer than its content-length")
	}
	f.body = body[:length:length]
	return nil
}

func (r *frameReader) readUntilNUL(f *inbound, limit int) error {
	var pieces [][]byte
	for size := 0; ; {
		piece, err := r.in.ReadSlice(0)
		switch {
		case err == nil:
			piece = piece[:len(piece)-1]
		case !errors.Is(err, bufio.ErrBufferFull):
			return err
		}
		if size += len(piece); size > limit {
			r.unread, r.hasUnread = 0, err != nil
			f.damage = fmt.Errorf("its body is larger than max_message_size, %d", limit/2)
			return nil
		}
		if err == nil {
			f.body = slices.Clip(slices.Concat(append(pieces, piece)...))
			return nil
		}
		pieces = append(pieces, bytes.Clone(piece))
	}
}
