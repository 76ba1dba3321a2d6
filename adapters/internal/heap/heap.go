// Package heap paces the garbage collector.
package heap

import (
	"os"
	"runtime"
	"runtime/debug"
)

// Pace collects once the heap has grown by a percentage, as if it held ballast
// bytes more than it does. By default a small heap is collected every few
// hundred calls, and a large one may double. GOGC overrides it.
func Pace(ballast, percent int) (release func()) {
	if os.Getenv("GOGC") != "" {
		return func() {}
	}
	earlier := debug.SetGCPercent(-1)  // or the ballast itself would start a collection
	untouched := make([]byte, ballast) // and so it takes no memory
	debug.SetGCPercent(percent)
	return func() {
		debug.SetGCPercent(earlier)
		runtime.KeepAlive(untouched)
	}
}
