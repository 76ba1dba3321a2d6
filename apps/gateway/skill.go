package gateway

import (
	"cmp"
	"errors"
	"io/fs"

	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/apps/home"
	"github.com/toolgate/toolgate/apps/internal/console"
	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/store/audit"
)

func skillCommand() *cli.Command {
	return &cli.Command{
		Name:  "skill",
		Usage: "keep the prompts that autopilot rules run by name",
		Subcommands: []*cli.Command{
			{Name: "list", Usage: "list the agent's skills", Flags: []cli.Flag{console.JSONFlag()}, Action: noArgs(listSkills)},
			{Name: "show", Usage: "print a skill", ArgsUsage: "NAME", Action: oneArg(showSkill)},
			{Name: "apply", Usage: "save a file, or stdin for -, as a skill", ArgsUsage: "NAME FILE", Action: withArgs(2, 2, applySkill)},
			{Name: "remove", Usage: "remove a skill", ArgsUsage: "NAME", Action: oneArg(removeSkill)},
		},
	}
}

type skillRow struct {
	Agent string `json:"agent"`
	Skill string `json:"skill"`
}

func listSkills(c *cli.Context, h *home.Home) error {
	documents, err := h.Agents.Documents()
	if err := cmp.Or(agent.PolicyOf(h.Agent()).Check(), err); err != nil {
		return err
	}
	rows := []skillRow{}
	for _, doc := range documents {
		if doc.Agent == h.Agent() && doc.Skill != "" {
			rows = append(rows, skillRow{doc.Agent, doc.Skill})
		}
	}
	return console.Table[skillRow]{
		Headings: []string{"AGENT", "SKILL"},
		Cells:    func(r skillRow) []string { return []string{r.Agent, r.Skill} },
		Empty:    "Agent " + h.Agent() + " has no skills. `toolgate skill apply NAME FILE` adds one.",
	}.Print(c, rows)
}

func showSkill(c *cli.Context, h *home.Home, name string) error {
	text, err := h.Agents.Skill(h.Agent(), name)
	if err != nil {
		return err
	}
	return printDocument(c, text)
}

func applySkill(c *cli.Context, h *home.Home, args []string) error {
	text, _, err := readDocument(c, args[1])
	if err != nil {
		return err
	}
	if _, err := h.Roster.Agent(h.Agent()); err != nil {
		return err
	}
	doc, err := agent.SkillOf(h.Agent(), args[0])
	if err != nil {
		return err
	}
	err = h.Agents.Write(c.Context, doc, text, func(string) error { return auditSkill(h, audit.SkillSaved, doc) })
	return conclude(c, err, "Saved skill "+args[0]+" of agent "+h.Agent()+".")
}

func removeSkill(c *cli.Context, h *home.Home, name string) error {
	doc, err := agent.SkillOf(h.Agent(), name)
	if err != nil {
		return err
	}
	if _, err := h.Agents.Read(doc); errors.Is(err, fs.ErrNotExist) { // A skill that cannot be read must be removable too.
		return err
	}
	if err = auditSkill(h, audit.SkillRemoved, doc); err == nil {
		err = h.Agents.Remove(doc)
	}
	return conclude(c, err, "Removed skill "+name+" of agent "+h.Agent()+".")
}

func auditSkill(h *home.Home, event audit.Event, doc agent.Document) error {
	return h.Audit.Append(audit.Record{Event: event, Agent: doc.Agent, By: person(), Detail: doc.Skill})
}
