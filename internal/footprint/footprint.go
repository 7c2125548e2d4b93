// Package footprint keeps the code that ran only at start-up out of the resident set.
//
// Package initialisers and config loading touch a little of most of the binary,
// and Linux maps the neighbours of each page too. Few of those pages are needed again.
package footprint

// Trim unmaps the unchanged pages of the program's own file. They stay in the
// page cache until the kernel wants the room, and one that is used again costs a
// minor fault. The code is not mapped in huge pages afterwards. Call it during or after
// start-up. It does nothing except on Linux. After an error the program runs as before.
func Trim() error { return trim() }
