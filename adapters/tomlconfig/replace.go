package tomlconfig

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/toolgate/toolgate/adapters/internal/files"
)

// Text implements ports.AgentFiles.
func (a *Agents) Text(name string) (string, error) {
	if _, err := a.watch(name); err != nil {
		return "", a.explain(name, err)
	}
	text, err := readText(a.Path(name))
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
	unlock, err := a.lock(ctx, name)
	if err != nil {
		return err
	}
	defer unlock()
	current, err := a.Text(name)
	if err == nil {
		err = accept(current)
	}
	if err != nil {
		return err
	}
	return files.Replace(a.Path(name), []byte(text))
}

func (a *Agents) lock(ctx context.Context, name string) (unlock func(), err error) {
	return files.Lock(ctx, files.LockPath(filepath.Join(a.home, "locks"), agentFile+" of "+strings.ToLower(name)))
}
