package footprint

import (
	"os"
	"reflect"
	"slices"
	"testing"
)

func TestOnlyUnwrittenPagesOfTheProgramAreGivenUp(t *testing.T) {
	entry := func(header, anonymous, swap string) string {
		return header + "\nRss:  64 kB\nAnonymous:   " + anonymous + " kB\nSwap:   " + swap + " kB\nVmFlags: rd mr\n"
	}
	smaps := entry("1000-2000 r-xp 0000 fe:00 7    /my apps/router", "0", "0") +
		entry("2000-3000 r--p 1000 fe:00 7    /my apps/router", "0", "0") +
		entry("3000-4000 r--p 2000 fe:00 7    /my apps/router", "40", "0") + // relocated
		entry("4000-5000 r--p 3000 fe:00 7    /my apps/router", "0", "40") + // and swapped out
		entry("5000-6000 rw-p 4000 fe:00 7    /my apps/router", "0", "0") +
		entry("6000-7000 r--p 0000 fe:00 8    /other/my apps/router", "0", "0") +
		entry("7000-8000 r-xp 0000 00:00 0 ", "0", "0")
	want := []mapping{{0x1000, 0x2000}, {0x2000, 0x3000}}
	if got := cleanMappings(smaps, "/my apps/router"); !slices.Equal(got, want) {
		t.Errorf("got %x, want %x", got, want)
	}
}

func TestTheRunningProgramIsCutIntoStripesAndSurvives(t *testing.T) {
	if err := Trim(); err != nil {
		t.Fatal(err)
	}
	program, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	smaps, err := os.ReadFile("/proc/self/smaps")
	if err != nil {
		t.Fatal(err)
	}
	code := reflect.ValueOf(Trim).Pointer()
	holdsCode := func(m mapping) bool { return m.start <= code && code < m.end && m.end-m.start <= stripe }
	if clean := cleanMappings(string(smaps), program); !slices.ContainsFunc(clean, holdsCode) {
		t.Fatalf("the program's code at %x is in no stripe of %x", code, clean)
	}
}
