package home

import (
	"context"
	"os"
	"path/filepath"
	"time"

	"github.com/toolgate/toolgate/adapters/commandline"
	"github.com/toolgate/toolgate/adapters/runtimes"
	"github.com/toolgate/toolgate/adapters/stdio"
	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/automation/launch"
	"github.com/toolgate/toolgate/core/automation/toolloop"
	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/gate/redact"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/sandbox"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/ports"
)

// Launcher returns what starts runs and keeps their records.
func (h *Home) Launcher() *launch.Launcher {
	all := runtimes.All(h.runtimeHost())
	all["openai"] = toolloop.Runtime{Vault: h.Vault, Connect: h.connectModel}
	return &launch.Launcher{
		Vault: h.Vault, Agents: h.Agents, Audit: h.Audit, Runtimes: all,
		Folders: h.runFolders(),
		Gate:    h.gateForRun, Isolation: isolation, Workspace: h.enterWorkspace, Confined: h.dialConfined,
		Ceiling: Lane, Wording: h.wording, ApprovalTTL: h.Config.Approvals.TTL, Now: time.Now,
	}
}

func (h *Home) runFolders() ports.RunFolders {
	local := runtimes.RunFolders{Dir: filepath.Join(h.Dir, "runs"), NewClient: stdio.NewClient}
	if h.Replicated() {
		return h.database.RunFolders(local)
	}
	return local
}

// Workspace reads an agent's .mcp.json, whose variables are those that the agent has anyway.
func (h *Home) Workspace(owner *agent.Agent) (launch.Workspace, error) {
	host := h.runtimeHost()
	text, err := runtimes.ReadWithin(owner.Workspace, ".mcp.json")
	return launch.Workspace{Text: text, Dir: owner.Workspace, UserHome: host.UserHome, Environ: host.Passed(owner), ParseRelay: host.CommandLine.Parse}, err
}

func (h *Home) enterWorkspace(owner *agent.Agent) (launch.Workspace, error) {
	if err := os.MkdirAll(owner.Workspace, 0o700); err != nil {
		return launch.Workspace{}, err
	}
	return h.Workspace(owner)
}

func (h *Home) gateForRun(id server.ID, given *server.Record) (gate.Config, error) {
	config, err := h.Gate(id, given)
	config.Dial = h.dialAt(sandbox.RunPlace(h.workspace(id.Agent)))
	return config, err
}

func (h *Home) runtimeHost() runtimes.Host {
	user, _ := os.UserHomeDir()
	return runtimes.Host{
		CommandLine: commandline.Relays{Home: h.Dir}, Environ: os.Environ(), Inherited: stdio.InheritedEnv(os.Environ()), UserHome: user,
		Secrets: func() []string { return h.machine().Secrets }, SocketVariable: runtimes.SocketVariable, Spawn: h.spawnRuntime,
	}
}

func (h *Home) dialConfined(owner *agent.Agent) ports.Dial {
	return func(ctx context.Context, record server.Record, receive func(jsonrpc.Message)) (ports.Connection, error) {
		secrets := record.Secrets()
		return stdio.Start(stdio.Options{
			Command: record.Command, Environ: os.Environ(), Spawn: h.spawnRuntime(ctx, owner, sandbox.Run{}),
			Stderr: os.Stderr, Scrub: func(line string) string { return redact.Scrub(line, secrets) },
		}, receive)
	}
}

func (h *Home) connectModel(endpoint agent.OpenAI, key secret.Text) (ports.Chat, error) {
	client, err := h.Client(endpoint.BaseURL, endpoint.AllowPrivate)
	if err != nil {
		return nil, err
	}
	return runtimes.NewOpenAIChat(client, endpoint, key)
}
