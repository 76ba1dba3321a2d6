package heap

import "golang.org/x/sys/unix"

// PreferHugePages asks for a large new buffer to be backed by huge pages, since faulting in small ones
// takes longer than filling them. Call filled afterwards, so that the heap does not keep that setting.
func PreferHugePages(buffer []byte) (filled func()) {
	const large = 4 << 20
	buffer = buffer[:cap(buffer)]
	if len(buffer) < large || unix.Madvise(buffer, unix.MADV_HUGEPAGE) != nil {
		return func() {}
	}
	return func() { _ = unix.Madvise(buffer, unix.MADV_NOHUGEPAGE) }
}
