// Package heap tunes how a long-running relay or gateway gets and frees its memory.
package heap

import (
	"os"
	"runtime"
	"runtime/debug"
	"sync"
)

// Pace makes the collector run when the heap has grown by percent, counting ballast more bytes than it
// holds. With Go's defaults, a small heap is collected every few hundred calls and a large one may
// double. Pace does nothing if GOGC is set. Calling release restores the earlier setting.
func Pace(ballast, percent int) (release func()) {
	if os.Getenv("GOGC") != "" {
		return func() {}
	}
	// Until its next run the collector does not count the ballast, whose allocation would start that run
	// and delay the program's start. So a higher percentage raises the heap's goal until then.
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	earlier := debug.SetGCPercent(max(percent, int(uint64(ballast)*uint64(100+percent)/stats.NextGC)))
	untouched := make([]byte, ballast) // Pages that are never written take no memory.
	var lower sync.Once
	afterCollection(func() { lower.Do(func() { debug.SetGCPercent(percent) }) })
	return func() {
		lower.Do(func() {}) // A later collection must not change the restored setting.
		debug.SetGCPercent(earlier)
		runtime.KeepAlive(untouched)
	}
}

// afterCollection calls f once the next collection has freed a value that nothing refers to.
func afterCollection(f func()) { runtime.AddCleanup(new(*int), func(f func()) { f() }, f) }
