package admin

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/audit"
)

// AgentFile is an agent.toml as a person wrote it.
type AgentFile struct {
	Text string `json:"text"`
	// Digest is the Base for a [FileChange].
	Digest string `json:"digest"`
	// Problem says why the file is not valid.
	Problem string `json:"problem,omitzero"`
}

func digestOf(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

// readAgentFile also gives a broken file, which is the one most in need of an edit.
func (c call) readAgentFile(_ context.Context, p OfAgent) (AgentFile, error) {
	_, problem := c.agent(p.Agent)
	if errors.Is(problem, agent.ErrUnknown) {
		return AgentFile{}, problem
	}
	text, err := c.AgentFiles.Text(p.Agent)
	file := AgentFile{Text: text, Digest: digestOf(text)}
	if problem != nil {
		file.Problem = problem.Error()
	}
	return file, err
}

// FileChange replaces an agent.toml whole.
type FileChange struct {
	Agent string `json:"agent_id"`
	// Text must be given: an empty file is valid, and allows every call.
	Text *string `json:"text"`
	// Base is the Digest of the file that was edited.
	Base string `json:"base"`
}

func (p FileChange) subject() (server.ID, error) { return agentNamed(p.Agent) }

func (c call) replaceAgentFile(ctx context.Context, p FileChange) (AgentFile, error) {
	if p.Text == nil {
		return AgentFile{}, problem.InField("text", errors.New("give the file's new text"))
	}
	text := strings.TrimPrefix(*p.Text, "\ufeff")
	if err := c.AgentFiles.Check(p.Agent, text); err != nil {
		return AgentFile{}, problem.InField("text", fmt.Errorf("nothing was saved: %w", err))
	}
	accept := func(current string) error {
		if digestOf(current) != p.Base {
			return problem.InField("base", errors.New("base is not the digest of the file as it is now: read it again with policy.read_file, and repeat the edit"))
		}
		if current == text {
			return nil
		}
		return c.Audit.Append(audit.Record{Event: audit.PolicyReplaced, Agent: p.Agent, By: c.caller.Name, Detail: "sha256:" + digestOf(text)})
	}
	replace := func() error { return c.AgentFiles.Replace(ctx, p.Agent, text, accept) }
	err := c.Inbox.EditPolicy(ctx, c.Agents, p.Agent, c.caller.Name, replace)
	return AgentFile{Text: text, Digest: digestOf(text)}, err
}
