package wasm

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/wasmrouter/wasmrouter/message"
	"github.com/wasmrouter/wasmrouter/wasm/sdk/abi"
)

// What things cost the host beyond their content, counted as output so that a
// reply of tiny records cannot take many times its limit.
const (
	propertyOverhead = int(unsafe.Sizeof(message.Property{}))
	nameOverhead     = int(unsafe.Sizeof(""))
	recordFuel       = 32
)

// readReply appends the messages that a guest's reply makes of m. The reply is
// untrusted, and is in the guest's memory: nothing may keep a slice of it.
func (in *instance) readReply(reply []byte, m *message.Message, out []*message.Message) ([]*message.Message, error) {
	switch tag, reason, rest, whole := abi.CutRecord(reply); {
	case whole && tag == abi.Fail:
		return nil, guestError(reason)
	case whole && tag == abi.Drop && len(rest) == 0:
		return out, nil
	}
	part := draft{instance: in, original: m, current: m, outputLeft: in.limits.Output}
	for parts := 0; ; {
		tag, payload, rest, whole := abi.CutRecord(reply)
		if !whole {
			return nil, errors.New("bad reply: it must be whole records, and end in emit")
		}
		if err := in.budget.spend(recordFuel + len(payload)); err != nil {
			return nil, err
		}
		if reply = rest; tag != abi.Emit {
			if err := part.apply(tag, payload); err != nil {
				return nil, err
			}
			continue
		}
		if parts++; parts > in.limits.Parts {
			return nil, fmt.Errorf("makes more than %d parts (max_parts)", in.limits.Parts)
		}
		if err := part.finish(parts > 1); err != nil {
			return nil, err
		}
		if out = append(out, part.current); len(reply) == 0 {
			return out, nil
		}
		part = draft{instance: in, original: m, current: m, outputLeft: part.outputLeft}
	}
}

// finish checks a message that is about to be emitted. Every part but the first
// is a new message, so what it inherits counts as output too.
func (d *draft) finish(extra bool) error {
	if extra {
		inherited := d.edit().Size()
		if d.bodyChanged {
			inherited -= len(d.current.Body)
		}
		if err := d.charge(inherited); err != nil {
			return err
		}
		if err := d.instance.budget.spend(len(d.current.Properties) + len(d.current.Annotations)); err != nil {
			return err
		}
	}
	if d.bodyChanged || d.current.Kind != d.original.Kind || d.current.ContentEncoding != d.original.ContentEncoding {
		return d.checkBody()
	}
	return nil
}

func (d *draft) charge(size int) error {
	if d.outputLeft -= size; d.outputLeft < 0 {
		return d.instance.limits.outputError()
	}
	return nil
}
