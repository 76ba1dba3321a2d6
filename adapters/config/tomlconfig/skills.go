package tomlconfig

import (
	"cmp"
	"fmt"
	"io/fs"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/server"
)

// skillOf also refuses an empty name, which would mean the agent's policy.
func skillOf(name, skill string) (agent.Document, error) {
	return agent.Document{Agent: name, Skill: skill}, cmp.Or(server.CheckName("agent", name), server.CheckName("skill", skill))
}

// Skill returns the text of skills/SKILL.md. If there is none, its error wraps fs.ErrNotExist.
func (a *Agents) Skill(name, skill string) (string, error) {
	doc, err := skillOf(name, skill)
	if err != nil {
		return "", err
	}
	text, err := a.shelf.Read(doc)
	return text, a.explainSkill(doc, err)
}

// Skills names an agent's skills, in order.
func (a *Agents) Skills(name string) ([]string, error) {
	if err := server.CheckName("agent", name); err != nil {
		return nil, err
	}
	return a.shelf.skills(name)
}

// SaveSkill adds or replaces a skill, if announce succeeds once nothing else is against it.
func (a *Agents) SaveSkill(name, skill, text string, announce func() error) error {
	doc, err := skillOf(name, skill)
	if err != nil {
		return err
	}
	if len(text) > maxFileSize {
		return fmt.Errorf("a skill has at most %d MiB", maxFileSize>>20)
	}
	if err := announce(); err != nil {
		return err
	}
	return a.shelf.write(doc, text, func(string, error) error { return nil })
}

// RemoveSkill deletes a skill, likewise after announce.
func (a *Agents) RemoveSkill(name, skill string, announce func() error) error {
	doc, err := skillOf(name, skill)
	if err != nil {
		return err
	}
	if _, err := a.shelf.Read(doc); absent(err) { // one that cannot be read must be removable too
		return a.explainSkill(doc, err)
	}
	if err := announce(); err != nil {
		return err
	}
	return a.explainSkill(doc, a.shelf.Remove(doc))
}

func (a *Agents) explainSkill(doc agent.Document, err error) error {
	if absent(err) {
		return fmt.Errorf("%s: %w; `toolgate skill apply %s FILE --agent %s` adds it", a.shelf.where(doc), fs.ErrNotExist, doc.Skill, doc.Agent)
	}
	return err
}
