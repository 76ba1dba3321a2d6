package tomlconfig

import (
	_ "embed" // for the starter file
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/BurntSushi/toml"

	"github.com/toolgate/toolgate/adapters/internal/files"
	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/server"
)

const (
	agentsDir = "agents"
	agentFile = "agent.toml"
)

//go:embed starter.toml
var starter string

// starterWorkspace is the line of the starter that a chosen workspace replaces.
const starterWorkspace = `# workspace = "~/projects/example"`

// Agents implements ports.Agents with one agents/NAME/agent.toml for each.
type Agents struct {
	home string

	mu      sync.Mutex
	watched map[string]*watchedAgent
}

// NewAgents touches no file; the home need not exist.
func NewAgents(home string) *Agents {
	return &Agents{home: home, watched: map[string]*watchedAgent{}}
}

// Path returns where an agent's settings are kept, for a person to edit.
func (a *Agents) Path(name string) string { return filepath.Join(a.home, agentsDir, name, agentFile) }

// Get costs one stat while the file is unchanged. After an edit that leaves
// fewer rules it waits half a second, in case the file is only half saved.
func (a *Agents) Get(name string) (*agent.Agent, error) {
	w, err := a.watch(name)
	if err != nil {
		return nil, a.explain(name, err)
	}
	settings, err := w.current()
	if err != nil {
		return nil, a.explain(name, err)
	}
	return settings, nil
}

func (a *Agents) watch(name string) (*watchedAgent, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if w, ok := a.watched[name]; ok {
		return w, nil
	}
	if err := server.CheckName("agent", name); err != nil {
		return nil, err
	}
	path := a.Path(name)
	if _, err := os.Stat(path); err != nil { // made-up names must not fill the map
		return nil, err
	}
	a.watched[name] = &watchedAgent{
		path:    path,
		watcher: files.Watch(path),
		parse:   func(text string) (*agent.Agent, error) { return a.parse(name, text) },
	}
	return a.watched[name], nil
}

func (a *Agents) explain(name string, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w: %s is missing; make it with `toolgate agent add %s`", agent.ErrUnknown, a.Path(name), name)
	}
	return err
}

// Create takes a relative workspace from the current folder.
func (a *Agents) Create(name, workspace string) (*agent.Agent, error) {
	if err := server.CheckName("agent", name); err != nil {
		return nil, err
	}
	path := a.Path(name)
	exists := fmt.Errorf("%w: edit %s, or choose another name", agent.ErrExists, path)
	if _, err := os.Lstat(path); err == nil {
		return nil, exists
	}
	text, err := a.starterFor(name, workspace)
	if err != nil {
		return nil, fmt.Errorf("workspace: %w", err)
	}
	settings, err := a.parse(name, text)
	if err != nil {
		return nil, err
	}
	// The workspace comes first, so that whoever sees the agent finds it.
	if err := os.MkdirAll(settings.Workspace, files.DirMode); err != nil {
		return nil, fmt.Errorf("make the workspace: %w", err)
	}
	if err := files.Create(path, []byte(text)); errors.Is(err, fs.ErrExist) {
		return nil, exists
	} else if err != nil {
		return nil, err
	}
	return settings, nil
}

// starterFor leaves the default workspace unwritten, so that a home can move.
func (a *Agents) starterFor(name, workspace string) (string, error) {
	if workspace == "" {
		return starter, nil
	}
	dir, err := expandTilde(workspace)
	if err != nil {
		return "", err
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return "", err
	}
	if dir, err = a.workspace(name, dir); err != nil {
		return "", err
	}
	line, err := toml.Marshal(map[string]string{"workspace": dir})
	return strings.Replace(starter, starterWorkspace, strings.TrimSpace(string(line)), 1), err
}

// List returns the names of the folders that hold an agent.toml.
func (a *Agents) List() ([]string, error) {
	entries, err := os.ReadDir(filepath.Join(a.home, agentsDir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var names []string
	for _, entry := range entries {
		if entry.Type().IsRegular() || server.CheckName("agent", entry.Name()) != nil {
			continue
		}
		if _, err := os.Lstat(a.Path(entry.Name())); !errors.Is(err, fs.ErrNotExist) {
			names = append(names, entry.Name())
		}
	}
	return names, nil
}

// Remove deletes the agent.toml, and its folder if nothing else is in it.
func (a *Agents) Remove(name string) error {
	if err := server.CheckName("agent", name); err != nil {
		return err
	}
	if err := os.Remove(a.Path(name)); errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w: %s; see `toolgate agent list`", agent.ErrUnknown, name)
	} else if err != nil {
		return err
	}
	dir := filepath.Dir(a.Path(name))
	if os.Remove(dir) == nil {
		dir = filepath.Dir(dir)
	}
	return files.SyncDir(dir)
}
