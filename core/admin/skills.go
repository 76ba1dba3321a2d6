package admin

import (
	"context"
	"errors"
	"io/fs"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/audit"
)

// The methods for skills, which are the prompts that autopilot rules run by name.
var (
	SkillList   = reads("skills.list", LocalUser, call.listSkills)
	SkillShow   = reads("skills.show", LocalUser, call.showSkill)
	SkillSave   = changes("skills.save", LocalUser, call.saveSkill)
	SkillRemove = changes("skills.remove", LocalUser, call.removeSkill)
)

// Skill names one of an agent's skills.
type Skill struct {
	Agent string `json:"agent"`
	Name  string `json:"skill"`
}

func (p Skill) subject() (server.ID, error) {
	_, err := agent.SkillOf(p.Agent, p.Name)
	return server.ID{Agent: p.Agent}, err
}

func (p Skill) document() agent.Document { return agent.Document{Agent: p.Agent, Skill: p.Name} }

func (c call) listSkills(_ context.Context, p OfAgent) (skills []Skill, err error) {
	documents, err := c.Agents.Documents()
	for _, doc := range documents {
		if doc.Agent == p.Agent && doc.Skill != "" {
			skills = append(skills, Skill{doc.Agent, doc.Skill})
		}
	}
	return skills, err
}

func (c call) showSkill(_ context.Context, p Skill) (text string, err error) {
	return c.Agents.Read(p.document())
}

// SkillText is a skill to add or replace.
type SkillText struct {
	Skill
	Text string
}

func (c call) saveSkill(ctx context.Context, p SkillText) (None, error) {
	if _, err := c.agent(p.Agent); err != nil {
		return None{}, err
	}
	return None{}, c.Agents.Write(ctx, p.document(), p.Text, func(string) error { return c.auditSkill(audit.SkillSaved, p.Skill) })
}

func (c call) removeSkill(_ context.Context, p Skill) (None, error) {
	// A skill that cannot be read for another reason must still be removable.
	if _, err := c.Agents.Read(p.document()); errors.Is(err, fs.ErrNotExist) {
		return None{}, err
	}
	if err := c.auditSkill(audit.SkillRemoved, p); err != nil {
		return None{}, err
	}
	return None{}, c.Agents.Remove(p.document())
}

func (c call) auditSkill(event audit.Event, skill Skill) error {
	return c.Audit.Append(audit.Record{Event: event, Agent: skill.Agent, By: c.caller.Name, Detail: skill.Name})
}
