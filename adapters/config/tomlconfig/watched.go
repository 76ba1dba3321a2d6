package tomlconfig

import (
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/toolgate/toolgate/adapters/internal/files"
	"github.com/toolgate/toolgate/core/agent"
)

// Many editors empty a file and then write it, and both the empty file and its
// first half can be valid and restrict nothing. So a file that lost rules is
// believed only once it has stayed the same for a while.
const (
	settleTime = 500 * time.Millisecond
	settlePoll = 10 * time.Millisecond
	// maxRereads ends the wait for a file that never stays the same.
	maxRereads = 20
)

// watchedAgent caches the settings of one agent.toml until the file changes.
type watchedAgent struct {
	path    string
	watcher *files.Watcher
	parse   func(text string) (*agent.Agent, error)

	mu       sync.Mutex
	revision uint64
	text     string
	settings *agent.Agent
}

func (w *watchedAgent) current() (*agent.Agent, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	revision, err := w.watcher.Revision()
	if err != nil {
		return nil, err
	}
	if w.settings == nil || revision != w.revision {
		if err := w.reload(); err != nil {
			return nil, err
		}
		w.revision = revision
	}
	return w.settings, nil
}

func (w *watchedAgent) reload() error {
	for range maxRereads {
		text, err := readText(w.path)
		if err != nil || w.settings != nil && text == w.text {
			return err
		}
		settings, err := w.parse(text)
		if err != nil {
			return err
		}
		if !w.mayBeHalfSaved(text, settings) || w.staysUnchanged(text) {
			w.text, w.settings = text, settings
			return nil
		}
	}
	return fmt.Errorf("%s keeps changing; try again once it is saved", w.path)
}

func (w *watchedAgent) mayBeHalfSaved(text string, next *agent.Agent) bool {
	if w.settings != nil {
		return text == "" || countRestrictions(next) < countRestrictions(w.settings)
	}
	if text != "" {
		return false
	}
	// A file that has long been empty must not slow every start.
	info, err := os.Stat(w.path)
	return err != nil || time.Since(info.ModTime()).Abs() < settleTime
}

func countRestrictions(a *agent.Agent) int {
	count := len(a.Policy.Rules) + len(a.Policy.ToolEffects) + len(a.Redaction.Detect) + len(a.Redaction.Patterns)
	if a.StrictPinning {
		count++
	}
	return count
}

func (w *watchedAgent) staysUnchanged(text string) bool {
	for range settleTime / settlePoll {
		time.Sleep(settlePoll)
		if again, err := readText(w.path); err != nil || again != text {
			return false
		}
	}
	return true
}
