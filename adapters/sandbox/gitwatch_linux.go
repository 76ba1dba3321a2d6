package sandbox

import (
	"encoding/binary"
	"path/filepath"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/toolgate/toolgate/core/server/sandbox"
)

// watchGit reports it as a refusal when Git fails to save a read-only config, since Git may not say so
// itself. Git writes config.lock and renames it, so it has failed if it deletes that file instead.
func (p *Process) watchGit() {
	if p.Layout.GuardHooks { // The guard sees the rename itself, and whether it would change anything.
		return
	}
	watcher, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if err != nil { // The user's inotify limit is reached. Only an explanation is lost.
		return
	}
	configs := map[uint32]string{}
	for _, rule := range p.Layout.Rules {
		if rule.Hook && strings.HasSuffix(rule.Path, "/.git/config") {
			if watch, err := unix.InotifyAddWatch(watcher, filepath.Dir(rule.Path), unix.IN_DELETE); err == nil {
				configs[uint32(watch)] = rule.Path
			}
		}
	}
	var mu sync.Mutex
	p.cleanups = append(p.cleanups, func() {
		mu.Lock()
		defer mu.Unlock()
		_ = unix.Close(watcher)
		watcher = -1
	})
	buffer := make([]byte, 4<<10)
	p.Refusals.Poll = func() (refusals []sandbox.Refusal) {
		mu.Lock()
		defer mu.Unlock()
		for {
			n, err := unix.Read(watcher, buffer)
			if err != nil {
				return refusals
			}
			for events := buffer[:n]; len(events) >= unix.SizeofInotifyEvent; {
				watch, size := binary.NativeEndian.Uint32(events), binary.NativeEndian.Uint32(events[12:])
				name := events[unix.SizeofInotifyEvent:][:size]
				if events = events[unix.SizeofInotifyEvent+size:]; unix.ByteSliceToString(name) == "config.lock" {
					refusals = append(refusals, sandbox.Refusal{Path: configs[watch]})
				}
			}
		}
	}
}
