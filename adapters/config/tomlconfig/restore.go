package tomlconfig

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/toolgate/toolgate/adapters/internal/files"
	"github.com/toolgate/toolgate/core/agent"
)

// Documents implements ports.AgentFolder. It includes the skills of removed agents.
func (f Folder) Documents() (documents []agent.Document, err error) {
	names, err := f.owners()
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		if f.hasPolicy(name) {
			documents = append(documents, policyOf(name))
		}
		skills, err := f.skills(name)
		if err != nil {
			return nil, err
		}
		for _, skill := range skills {
			documents = append(documents, agent.Document{Agent: name, Skill: skill})
		}
	}
	return documents, nil
}

// Contained implements ports.AgentFolder.
func (f Folder) Contained() error {
	names, err := f.owners()
	if err != nil {
		return err
	}
	home, err := filepath.Abs(f.Home)
	if err != nil {
		return err
	}
	dirs := []string{filepath.Join(home, agentsDir)}
	for _, name := range names {
		dirs = append(dirs, filepath.Join(home, agentsDir, name), filepath.Join(home, agentsDir, name, skillsDir))
	}
	for _, dir := range dirs {
		if target, err := files.Resolve(dir); err != nil {
			return err
		} else if !holds(home, target) {
			return fmt.Errorf("%s is a link that leads out of the home, where a restore writes nothing: remove the link, or put a copy in its place", dir)
		}
	}
	return nil
}

// Restore implements ports.AgentFolder. It leaves a file that has the text as it is.
func (f Folder) Restore(doc agent.Document, text string) error {
	if present, err := f.Read(doc); err == nil && present == text {
		return nil
	}
	path := f.where(doc)
	if info, err := os.Lstat(path); err == nil && info.Mode().Type() == fs.ModeSymlink {
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return files.Replace(path, []byte(text))
}
