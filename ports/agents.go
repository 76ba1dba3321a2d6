package ports

import (
	"context"

	"github.com/toolgate/toolgate/core/agent"
)

// Agents keeps the agents' settings, shared by all processes of one home.
type Agents interface {
	// Get returns the current settings, and the same pointer while they are
	// unchanged. It is cheap enough to ask for every call. Settings that cannot
	// be read are an error, which wraps [agent.ErrUnknown] if there are none.
	Get(name string) (*agent.Agent, error)
	// Create makes an agent that asks before delete, purchase and admin, and its
	// workspace; "" picks the default one. If the name is taken, also by a racing
	// process, its error wraps [agent.ErrExists].
	Create(name, workspace string) (*agent.Agent, error)
	// Amend shows decide the current settings and makes the amendment that it
	// returns, whole or not at all, while other amendments wait. All else stays as
	// a person wrote it. decide may use the store, so Amend must not be called in
	// a transaction.
	Amend(ctx context.Context, name string, decide func(*agent.Agent) (agent.Amendment, error)) error
	// List returns the names in order, also of agents whose settings are broken.
	List() ([]string, error)
	// Remove drops an agent's settings and leaves its workspace. If there is no
	// such agent, its error wraps [agent.ErrUnknown].
	Remove(name string) error
}

// AgentFiles gives the agents' settings as the text that a person edits.
type AgentFiles interface {
	// Text also returns settings that are not valid.
	Text(name string) (string, error)
	// Check returns why a text would not be valid settings for the agent.
	Check(name, text string) error
	// Replace saves a checked text if accept takes the current one, while other changes wait.
	Replace(ctx context.Context, name, text string, accept func(current string) error) error
}

// AgentFolder is the agents' texts as files, for a backup.
type AgentFolder interface {
	// Documents lists every policy and skill.
	Documents() ([]agent.Document, error)
	Read(agent.Document) (string, error)
	// Contained returns an error if a link would lead Restore or Remove out of the home.
	Contained() error
	// Restore writes a text durably. It replaces a link to another text, and does not follow it.
	Restore(doc agent.Document, text string) error
	Remove(agent.Document) error
}
