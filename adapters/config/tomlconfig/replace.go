package tomlconfig

import (
	"context"
	"fmt"

	"github.com/toolgate/toolgate/core/server"
)

// Text implements ports.AgentFiles.
func (a *Agents) Text(name string) (string, error) {
	if err := server.CheckName("agent", name); err != nil {
		return "", err
	}
	text, err := a.shelf.Read(policyOf(name))
	return text, a.explain(name, err)
}

// Check implements ports.AgentFiles.
func (a *Agents) Check(name, text string) error {
	if len(text) > maxFileSize {
		return fmt.Errorf("an agent's file has at most %d MiB", maxFileSize>>20)
	}
	_, err := a.parse(name, text)
	return err
}

// Replace implements ports.AgentFiles.
func (a *Agents) Replace(ctx context.Context, name, text string, accept func(current string) error) error {
	return a.locked(ctx, name, func(current string) error {
		if err := accept(current); err != nil {
			return err
		}
		return a.swap(name, current, text)
	})
}

// locked gives change an agent's text, while other changes wait.
func (a *Agents) locked(ctx context.Context, name string, change func(current string) error) error {
	if _, err := a.Text(name); err != nil { // a lock may leave a file behind, so the agent must exist
		return err
	}
	unlock, err := a.shelf.lock(ctx, name)
	if err != nil {
		return err
	}
	defer unlock()
	current, err := a.Text(name)
	if err != nil {
		return err
	}
	return change(current)
}

// swap looks once more before it saves: a person's editor, a removal and a restore take no lock.
func (a *Agents) swap(name, from, to string) error {
	return a.shelf.write(policyOf(name), to, func(current string, err error) error {
		if err == nil && current != from {
			err = fmt.Errorf("%s was edited meanwhile; try again", a.Path(name))
		}
		return a.explain(name, err)
	})
}
