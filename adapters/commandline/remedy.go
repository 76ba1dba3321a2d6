// Package commandline knows Toolgate's own command lines, which core never names. It words
// remedies as commands, and writes and reads the lines with which a client starts a relay.
package commandline

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/mcp/plaintext"
	"github.com/toolgate/toolgate/core/problem"
)

// AgentVariable names the agent for which a command acts without --agent.
const AgentVariable = "TOOLGATE_AGENT_ID"

// commands has the command that carries out each action.
var commands = map[problem.Action]string{
	problem.ListServers:      "list",
	problem.SearchRegistry:   "search",
	problem.AddServer:        "add",
	problem.InstallServer:    "install",
	problem.ImportServers:    "import",
	problem.SetUpClient:      "setup",
	problem.ConnectServer:    "connect",
	problem.DisconnectServer: "disconnect",
	problem.ListSignIns:      "bridge list",
	problem.ForgetSignIn:     "bridge forget",
	problem.UpgradeServer:    "upgrade",
	problem.ConfineServer:    "confine",
	problem.ShowServer:       "show",
	problem.ShowLog:          "logs",
	problem.ChangeServer:     "set",
	problem.EnableServer:     "enable",
	problem.RemoveServer:     "remove",
	problem.ShareServer:      "share",
	problem.UnshareServer:    "unshare",
	problem.HandOverServer:   "handover",
	problem.ListTools:        "tools",
	problem.ShowRequest:      "requests show",
	problem.ReviewTools:      "tools review",

	problem.ListAgents:     "agent list",
	problem.AddAgent:       "agent add",
	problem.ResumeAgent:    "agent resume",
	problem.SaveSkill:      "skill apply",
	problem.ApplyPolicy:    "policy apply",
	problem.AskBefore:      "ask",
	problem.ListApprovals:  "approvals list",
	problem.ShowApproval:   "approvals show",
	problem.Approve:        "approvals approve",
	problem.ListGrants:     "approvals grants",
	problem.SetModelKey:    "model-key set",
	problem.RemoveModelKey: "model-key remove",
	problem.ListRuns:       "runs",

	problem.DiscoverEvents:       "events discover",
	problem.ListSubscriptions:    "events list",
	problem.RetrySubscription:    "events retry",
	problem.Subscribe:            "events subscribe",
	problem.Unsubscribe:          "events unsubscribe",
	problem.ListAutopilotRules:   "autopilot list",
	problem.ListResponsibilities: "responsibility list",
	problem.ResumeResponsibility: "responsibility resume",
	problem.ListWork:             "autopilot log",
	problem.RetryWork:            "autopilot retry",

	problem.Serve:        "serve",
	problem.CheckHome:    "doctor",
	problem.ShowAudit:    "audit",
	problem.VerifyAudit:  "audit verify",
	problem.Restore:      "restore",
	problem.ListUsers:    "user list",
	problem.SetSSOSecret: "user sso-secret",
	problem.ListTokens:   "token list",
	problem.CreateToken:  "token create",
	problem.RevokeToken:  "token revoke",
	problem.SetWebhook:   "approvals webhook set",
	problem.TestNotices:  "approvals webhook test",
}

// WordRemedy is the terminal's [problem.Wording]: the advice, then the command or the flags that follow it.
func WordRemedy(r problem.Remedy) string {
	switch {
	case r.Action != "":
		return r.Advice + " with `" + Command(r) + "`"
	case len(r.Options) > 0:
		return r.Advice + " with " + plaintext.ShellQuote(Flags(r.Options)...)
	}
	return r.Advice
}

// Describe returns the text of an error, with the command for each of its remedies.
func Describe(err error) string { return problem.Describe(err, WordRemedy) }

// Command returns the command line that carries out a remedy's action.
func Command(r problem.Remedy) string {
	if r.Action == problem.RunProgram {
		return plaintext.ShellQuote(r.Args...)
	}
	words := append(strings.Fields("toolgate "+commands[r.Action]), r.Args...)
	// The default agent goes without saying, unless the environment names another or the command has no default.
	if implied := cmp.Or(os.Getenv(AgentVariable), agent.Default); r.Agent != "" && (r.Agent != agent.Default || r.Agent != implied || r.Action == problem.CreateToken) {
		words = append(words, "--agent", r.Agent)
	}
	words = append(words, Flags(r.Options)...)
	if r.Action == problem.AddServer {
		words = append(words, "--", "COMMAND")
	}
	return plaintext.ShellQuote(words...)
}

// InHome is [Command] for the home in dir, which it names unless that is the default one.
func InHome(dir string, r problem.Remedy) string {
	if userHome, _ := os.UserHomeDir(); dir != filepath.Join(userHome, ".toolgate") {
		r = r.Set("home", dir)
	}
	return Command(r)
}

// Flags returns options as the words of a command line.
func Flags(options []problem.Option) (words []string) {
	for _, option := range options {
		words = append(words, "--"+strings.ReplaceAll(option.Name, "_", "-"))
		if option.Value != "" {
			words = append(words, option.Value)
		}
	}
	return words
}
