package tomlconfig

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/toolgate/toolgate/adapters/internal/files"
	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/server"
)

// NewAgents keeps the texts as files below agents/NAME. It touches no file; the home need not exist.
func NewAgents(home string) *Agents {
	a := &Agents{home: home}
	a.shelf = &folder{Folder: Folder{home}, parse: a.parse, watched: map[string]*watchedAgent{}}
	return a
}

// folder is a shelf of files.
type folder struct {
	Folder
	parse parser

	mu      sync.Mutex
	watched map[string]*watchedAgent
}

func (f *folder) write(doc agent.Document, text string, accept func(string, error) error) error {
	if err := accept(f.Read(doc)); err != nil {
		return err
	}
	return files.Replace(f.where(doc), []byte(text))
}

func (f *folder) create(doc agent.Document, text string) error {
	return files.Create(f.where(doc), []byte(text))
}

func (f *folder) lock(ctx context.Context, name string) (unlock func(), err error) {
	return files.Lock(ctx, files.LockPath(filepath.Join(f.Home, "locks"), agentFile+" of "+strings.ToLower(name)))
}

func (f *folder) settings(name string) (*agent.Agent, error) {
	w, err := f.watch(name)
	if err != nil {
		return nil, err
	}
	return w.current()
}

func (f *folder) stamp(name string) string {
	info, err := os.Stat(f.where(policyOf(name)))
	if err != nil {
		return "missing"
	}
	return fmt.Sprint(info.ModTime().UnixNano(), info.Size())
}

func (f *folder) watch(name string) (*watchedAgent, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if w, ok := f.watched[name]; ok {
		return w, nil
	}
	path := f.where(policyOf(name))
	if _, err := os.Stat(path); err != nil { // made-up names must not fill the map
		return nil, err
	}
	f.watched[name] = &watchedAgent{
		path:    path,
		watcher: files.Watch(path),
		parse:   func(text string) (*agent.Agent, error) { return f.parse(name, text) },
	}
	return f.watched[name], nil
}

// Folder is the agents' files in a home. It implements ports.AgentFolder.
type Folder struct{ Home string }

func (f Folder) where(doc agent.Document) string {
	return filepath.Join(f.Home, agentsDir, filepath.FromSlash(doc.Path()))
}

// Read implements ports.AgentFolder.
func (f Folder) Read(doc agent.Document) (string, error) { return readText(f.where(doc)) }

// owners names the folders that could be agents'.
func (f Folder) owners() (names []string, err error) {
	entries, err := readDir(filepath.Join(f.Home, agentsDir))
	for _, entry := range entries {
		if !entry.Type().IsRegular() && server.CheckName("agent", entry.Name()) == nil {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

func (f Folder) hasPolicy(name string) bool {
	_, err := os.Lstat(f.where(policyOf(name)))
	return !errors.Is(err, fs.ErrNotExist)
}

func (f Folder) agents() ([]string, error) {
	names, err := f.owners()
	return slices.DeleteFunc(names, func(name string) bool { return !f.hasPolicy(name) }), err
}

func (f Folder) skills(name string) (names []string, err error) {
	entries, err := readDir(filepath.Join(f.Home, agentsDir, name, skillsDir))
	for _, entry := range entries {
		if skill, ok := strings.CutSuffix(entry.Name(), ".md"); ok && !entry.IsDir() && server.CheckName("skill", skill) == nil {
			names = append(names, skill)
		}
	}
	slices.Sort(names)
	return names, err
}

// Remove also takes the folders that it leaves empty.
func (f Folder) Remove(doc agent.Document) error {
	if err := os.Remove(f.where(doc)); err != nil {
		return err
	}
	dir := filepath.Dir(f.where(doc))
	for dir != filepath.Join(f.Home, agentsDir) {
		if info, err := os.Lstat(dir); err != nil || !info.IsDir() || os.Remove(dir) != nil {
			break
		}
		dir = filepath.Dir(dir)
	}
	return files.SyncDir(dir)
}

func readDir(dir string) ([]fs.DirEntry, error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return entries, err
}
