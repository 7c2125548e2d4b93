package local

import (
	"fmt"
	"strings"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// openDatabase first removes Pebble's own logs, which are empty. With one there,
// Pebble would flush while it opens, and try that for ever on a full disk.
func openDatabase(f folder, fs *patientFS) (*pebble.DB, error) {
	paths, err := f.files()
	for _, path := range paths {
		if err == nil && strings.HasSuffix(path, ".log") {
			err = fs.Remove(path)
		}
	}
	if err != nil {
		return nil, err
	}
	return pebble.Open(f.path(dataFolder), databaseOptions(fs, fs.halt))
}

// databaseOptions sets Pebble up. Whatever it takes for fatal goes to onFault.
func databaseOptions(fs vfs.FS, onFault func(error)) *pebble.Options {
	options := &pebble.Options{
		FS: blobCheckFS{fs}, Logger: faultLogger(onFault), DisableWAL: true,
		// Part of the store's format: a router of the same format must be able to read it.
		FormatMajorVersion: pebble.FormatValueSeparation,
		// The memtables are counted in the cache.
		CacheSize: 40 << 20, MemTableSize: 8 << 20,
		// The journal holds intake back long before these do.
		MemTableStopWritesThreshold: 16, L0StopWritesThreshold: 64,
		L0CompactionThreshold: 8, MaxOpenFiles: 500, MaxManifestFileSize: 4 << 20,
		EventListener: &pebble.EventListener{
			DataCorruption: func(info pebble.DataCorruptionInfo) { onFault(fmt.Errorf("%s: %w", info.Path, info.Details)) },
			FlushEnd:       func(info pebble.FlushInfo) { reportIOError(info.Err, onFault) },
			CompactionEnd:  func(info pebble.CompactionInfo) { reportIOError(info.Err, onFault) },
		},
	}
	// Messages go to blob files, which compactions point at and do not copy.
	options.Experimental.EnableColumnarBlocks = func() bool { return true }
	options.Experimental.ValueSeparationPolicy = func() pebble.ValueSeparationPolicy {
		return pebble.ValueSeparationPolicy{
			Enabled: true, MinimumSize: 256, MaxBlobReferenceDepth: 1 << 20,
			RewriteMinimumAge: time.Millisecond, TargetGarbageRatio: 0.3,
		}
	}
	// The usual scheduler polls for changes of a limit that is fixed here, and a failed Open leaks its goroutine.
	options.Experimental.CompactionScheduler = pebble.NewConcurrencyLimitSchedulerWithNoPeriodicGrantingForTest()
	options.Experimental.ReadSamplingMultiplier = -1 // what is read is about to be deleted
	for level := range options.Levels {
		// Blocks of entries are compressed already, and identities are random.
		options.Levels[level].Compression = func() *sstable.CompressionProfile { return sstable.NoCompression }
		options.Levels[level].FilterPolicy = bloom.FilterPolicy(10)
		options.TargetFileSizes[level] = 2 << 20
	}
	return options
}

// reportIOError passes on the errors that Pebble would try again for ever.
func reportIOError(err error, onFault func(error)) {
	if isAboutFile(err) {
		onFault(err)
	}
}

type faultLogger func(error)

func (faultLogger) Infof(string, ...any)  {}
func (faultLogger) Errorf(string, ...any) {}

func (report faultLogger) Fatalf(format string, args ...any) { report(fmt.Errorf(format, args...)) }
