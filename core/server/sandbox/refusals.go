package sandbox

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
)

// maxRefusals bounds the different refusals that are remembered of one start.
const maxRefusals = 256

// Refusal is something that the sandbox saw a program try: either Host or Path is set.
type Refusal struct {
	// Host is HOST or HOST:PORT.
	Host string
	// Path is a hook that it tried to make or change.
	Path string
	// File, if it is known, is the very file, which is Path or lies in it.
	File string
}

// leavesWorkUndone reports whether a file was refused that an operation on several may have needed.
// Git treats its own settings apart from the rest of a command.
func (r Refusal) leavesWorkUndone() bool { return r.File != "" && !isGitConfig(r.Path) }

// Refusals records the refusals of one running program. It is safe for concurrent use.
type Refusals struct {
	// First, if set, is told of each refusal the first time that it happens.
	First func(Refusal)
	// Poll, if set, returns the refusals that are known only when asked for.
	Poll func() []Refusal

	count atomic.Int64
	mu    sync.Mutex
	seen  map[Refusal]occurrences
	// files holds the latest refusals of files, oldest first, so that earlier ones never crowd out a call's own.
	files []refusedFile
}

type refusedFile struct {
	Refusal
	count int64
}

// occurrences holds the count at a refusal's first and latest occurrence.
type occurrences struct{ first, latest int64 }

// Add records a refusal.
func (r *Refusals) Add(refusal Refusal) {
	r.mu.Lock()
	count := r.count.Add(1)
	if refusal.Path != "" {
		r.files = append(r.files[max(0, len(r.files)+1-maxRefusals):], refusedFile{refusal, count})
	}
	refusal.File = "" // First is told once of each hook.
	before, known := r.seen[refusal]
	room := known || len(r.seen) < maxRefusals
	if !known {
		before.first = count
	}
	if r.seen == nil {
		r.seen = map[Refusal]occurrences{}
	}
	if room {
		r.seen[refusal] = occurrences{before.first, count}
	}
	r.mu.Unlock()
	if !known && room && r.First != nil {
		r.First(refusal)
	}
}

// Count returns how many refusals there have been.
func (r *Refusals) Count() int64 {
	if r.Poll != nil {
		for _, refusal := range r.Poll() {
			r.Add(refusal)
		}
	}
	return r.count.Load()
}

// since returns those that have happened after an earlier count: hosts and then files, oldest first. Unless repeats
// is set it leaves out the hosts that were refused before, such as those of a program's telemetry.
func (r *Refusals) since(count int64, repeats bool) []Refusal {
	if r.Count() == count {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	all := slices.SortedFunc(maps.Keys(r.seen), func(a, b Refusal) int { return int(r.seen[a].latest - r.seen[b].latest) })
	all = slices.DeleteFunc(all, func(refusal Refusal) bool {
		seen := r.seen[refusal]
		return refusal.Host == "" || seen.latest <= count || !repeats && seen.first <= count
	})
	for _, file := range r.files {
		if file.count > count {
			all = append(all, file.Refusal)
		}
	}
	return all
}
