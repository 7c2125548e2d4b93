package footprint

// MADV_DONTNEED discards whatever a private mapping holds that its file does not.
// So a mapping is given up only if
//   - it is of the program's file, which nothing unmaps or replaces meanwhile;
//   - it is read-only; and
//   - none of its pages was ever written, as the relocations of a position-independent
//     build and a debugger's breakpoints are.

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

type mapping struct{ start, end uintptr }

func trim() error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	smaps, err := os.ReadFile("/proc/self/smaps")
	if err != nil {
		return err
	}
	for _, clean := range cleanMappings(string(smaps), program) {
		if err := clean.giveUp(); err != nil {
			return err
		}
	}
	return nil
}

// The page cache may hold a file in runs of up to 2 MiB, and one fault maps a
// whole run if it lies within one mapping. So a few faults would bring back most
// of the program, unless it is cut into stripes. These are as long as what
// a fault maps from a file in small pages.
const stripe = 64 << 10

func (m mapping) giveUp() error {
	// Neighbours stay apart only if their flags differ. This flag costs nothing,
	// since a core dump leaves out such pages anyway.
	for start := m.start + stripe; start < m.end; start += 2 * stripe {
		if err := (mapping{start, min(start+stripe, m.end)}).advise(unix.MADV_DONTDUMP); err != nil {
			return err
		}
	}
	return m.advise(unix.MADV_DONTNEED)
}

func (m mapping) advise(advice uintptr) error {
	if _, _, errno := unix.Syscall(unix.SYS_MADVISE, m.start, m.end-m.start, advice); errno != 0 {
		return os.NewSyscallError("madvise", errno)
	}
	return nil
}

// cleanMappings picks from entries such as this one. A written page counts as
// Anonymous while it is in memory, and as Swap while it is not.
//
//	00400000-0168a000 r-xp 00000000 fe:00 10477599    /usr/bin/router
//	...
//	Anonymous:             0 kB
//	...
//	Swap:                  0 kB
func cleanMappings(smaps, program string) (clean []mapping) {
	var current mapping
	var eligible bool
	for line := range strings.Lines(smaps) {
		name, value, _ := strings.Cut(line, " ")
		value = strings.TrimSpace(value)
		switch {
		case !strings.HasSuffix(name, ":"):
			_, err := fmt.Sscanf(name, "%x-%x", &current.start, &current.end)
			eligible = err == nil && strings.HasPrefix(value, "r-") && strings.HasSuffix(value, "  "+program)
		case name == "Anonymous:":
			eligible = eligible && value == "0 kB"
		case name == "Swap:" && eligible && value == "0 kB":
			clean = append(clean, current)
		}
	}
	return clean
}
