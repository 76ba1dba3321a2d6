package tomlconfig

import (
	"context"
	_ "embed" // for the starter file
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/BurntSushi/toml"

	"github.com/toolgate/toolgate/adapters/internal/files"
	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/server"
)

const (
	agentsDir = "agents"
	skillsDir = "skills"
	agentFile = "agent.toml"
)

//go:embed starter.toml
var starter string

// starterWorkspace is the line of the starter that a chosen workspace replaces.
const starterWorkspace = `# workspace = "~/projects/example"`

// Agents implements ports.Agents with one agent.toml for each, kept either in
// the home or in the store. Workspaces are always this machine's.
type Agents struct {
	home  string
	shelf shelf
}

// A shelf is where the agents' texts are kept. It is given checked names only,
// and its errors wrap fs.ErrNotExist or fs.ErrExist where they apply.
type shelf interface {
	// where names a text's place for a person.
	where(agent.Document) string
	Read(agent.Document) (string, error)
	// write saves a text unless accept, which gets what Read would return, objects.
	write(doc agent.Document, text string, accept func(current string, err error) error) error
	create(doc agent.Document, text string) error
	Remove(agent.Document) error
	agents() ([]string, error)
	skills(name string) ([]string, error)
	// settings parses a text once for each change.
	settings(name string) (*agent.Agent, error)
	stamp(name string) string
	lock(ctx context.Context, name string) (unlock func(), err error)
}

type parser func(name, text string) (*agent.Agent, error)

func policyOf(name string) agent.Document { return agent.Document{Agent: name} }

// Path says where an agent's settings are kept. It is for messages: in the store they have no file.
func (a *Agents) Path(name string) string { return a.shelf.where(policyOf(name)) }

// Get costs one stat while the file is unchanged, and no I/O in the store. After an edit
// that leaves a file with fewer rules it waits half a second, in case it is only half saved.
func (a *Agents) Get(name string) (*agent.Agent, error) {
	if err := server.CheckName("agent", name); err != nil {
		return nil, err
	}
	settings, err := a.shelf.settings(name)
	return settings, a.explain(name, err)
}

// Stamp returns a text that changes whenever an agent's file is saved, by any
// program. It is empty in the store, where only Toolgate can save.
func (a *Agents) Stamp(name string) string { return a.shelf.stamp(name) }

func (a *Agents) explain(name string, err error) error {
	if absent(err) {
		return fmt.Errorf("%w: %s is missing; make it with `toolgate agent add %s`", agent.ErrUnknown, a.Path(name), name)
	}
	return err
}

// absent tells a missing text from a store that is missing its key or its socket.
func absent(err error) bool {
	return err != nil && errors.Is(err, fs.ErrNotExist) && !errors.As(err, new(storeError))
}

// Create takes a relative workspace from the current folder.
func (a *Agents) Create(name, workspace string) (*agent.Agent, error) {
	exists := fmt.Errorf("%w: its rules are in %s, which `toolgate policy` shows and changes; or choose another name", agent.ErrExists, a.Path(name))
	switch _, err := a.Text(name); {
	case err == nil:
		return nil, exists
	case !errors.Is(err, agent.ErrUnknown):
		return nil, err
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
	if err := a.shelf.create(policyOf(name), text); errors.Is(err, fs.ErrExist) {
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

// List returns the names of those that have an agent.toml.
func (a *Agents) List() ([]string, error) { return a.shelf.agents() }

// Remove deletes the agent.toml, and the agent's skills unless they are files.
func (a *Agents) Remove(name string) error {
	if err := server.CheckName("agent", name); err != nil {
		return err
	}
	err := a.shelf.Remove(policyOf(name))
	if absent(err) {
		return fmt.Errorf("%w: %s; see `toolgate agent list`", agent.ErrUnknown, name)
	}
	return err
}
