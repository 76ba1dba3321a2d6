//go:build !linux

package heap

// PreferHugePages has an effect only on Linux.
func PreferHugePages([]byte) (filled func()) { return func() {} }
