package gateway

import (
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/adapters/commandline"
	"github.com/toolgate/toolgate/apps/home"
	"github.com/toolgate/toolgate/apps/internal/console"
	"github.com/toolgate/toolgate/core/admin"
	"github.com/toolgate/toolgate/core/mcp/plaintext"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/signin"
	"github.com/toolgate/toolgate/core/store/audit"
)

func namedServer(c *cli.Context, name string) admin.OfServer {
	return admin.OfServer{Agent: console.Agent(c), Name: name}
}

func listCommand() *cli.Command {
	return &cli.Command{
		Name:   "list",
		Usage:  "list the servers of every agent, or of the one named",
		Flags:  []cli.Flag{console.JSONFlag()},
		Action: noArgs(listServers),
	}
}

func listServers(c *cli.Context, h *home.Home) error {
	list, err := administer(c, h, admin.ServerList, admin.AnyAgent{Agent: console.NamedAgent(c)})
	if err != nil {
		return err
	}
	err = console.Table[server.Summary]{
		Headings: []string{"AGENT", "SERVER", "STATUS", "WHERE", "SIGN-IN", "HEADERS AND VARIABLES", "SHARED"},
		Cells: func(r server.Summary) []string {
			names := strings.Join(append(r.HeaderNames, r.EnvNames...), ", ")
			return []string{r.Agent, r.Name, r.State(), r.Host + r.Runs, r.SignIn(), names, r.Sharing()}
		},
		Empty: "No servers yet. `toolgate setup CLIENT` takes over a client's, and `toolgate install` finds new ones.",
	}.Print(c, list.Servers)
	for _, r := range list.Servers {
		if r.Failure != nil && !c.Bool("json") {
			console.Tell(c, r.Key()+": "+plaintext.Indented(commandline.Describe(r.Failure.Problem()), 2))
		}
	}
	return err
}

func disableCommand() *cli.Command {
	return &cli.Command{
		Name: "disable", Usage: "switch a server off everywhere, and keep all that belongs to it", ArgsUsage: "SERVER",
		Action: oneServer(disableServer),
	}
}

func disableServer(c *cli.Context, h *home.Home, name string) error {
	done, err := administer(c, h, admin.ServerDisable, namedServer(c, name))
	if !audit.Done(err) {
		return err
	}
	said := name + " is disabled already"
	if done.Changed {
		said = "Disabled " + name + alsoForBorrowers(done.Summary) + ". Its clients lose its tools"
	}
	console.Print(c, said+"; `"+serverCommand(c, problem.EnableServer, name)+"` brings it back.")
	return err
}

func enableCommand() *cli.Command {
	return &cli.Command{Name: "enable", Usage: "switch a disabled server on again", ArgsUsage: "SERVER", Action: oneServer(enableServer)}
}

func enableServer(c *cli.Context, h *home.Home, name string) error {
	done, err := administer(c, h, admin.ServerEnable, namedServer(c, name))
	switch {
	case err != nil:
	case !done.Changed:
		console.Print(c, name+" is not disabled.")
	case done.Status == server.Disconnected, done.Status == server.NeedsSignIn:
		console.Print(c, "Enabled "+name+alsoForBorrowers(done.Summary)+". It takes calls once `"+serverCommand(c, problem.ConnectServer, name)+"` has connected it.")
	default:
		console.Print(c, "Enabled "+name+alsoForBorrowers(done.Summary)+". Running clients are told of its tools.")
	}
	return err
}

func printIfDisabled(c *cli.Context, name string, status server.Status) {
	if status == server.Disabled {
		console.Print(c, "It is still disabled; `"+serverCommand(c, problem.EnableServer, name)+"` switches it on.")
	}
}

func alsoForBorrowers(s server.Summary) string {
	if len(s.SharedWith) == 0 {
		return ""
	}
	return ", also for " + strings.Join(s.SharedWith, ", ")
}

// serverCommand words the command for an action on a server. It names the agent only if the user has.
func serverCommand(c *cli.Context, action problem.Action, name string) string {
	return commandline.Command(problem.Do("", action, console.NamedAgent(c), name))
}

func removeCommand() *cli.Command {
	return &cli.Command{
		Name: "remove", Usage: "remove a server with its credentials, its subscriptions and its entry", ArgsUsage: "SERVER",
		Flags: []cli.Flag{yesFlag()}, Action: oneArg(removeServer),
	}
}

func removeServer(c *cli.Context, h *home.Home, name string) error {
	p := admin.RemoveServer{OfServer: namedServer(c, name)}
	planned, err := administer(c, h, admin.ServerRemovePreview, p.OfServer)
	if err != nil {
		return err
	}
	if p.Digest, err = confirmPlan(c, planned, "Remove "+name+"?"); err != nil {
		return err
	}
	removed, err := administer(c, h, admin.ServerRemove, p)
	if !audit.Done(err) {
		return err
	}
	console.Print(c, fmt.Sprintf("Removed %s from agent %s. If a client was set up, `toolgate setup CLIENT` drops its entry there.", name, console.Agent(c))+
		describeLosses("Replaced", "Deleted", removed.Changes))
	for _, rule := range removed.AfterRules {
		console.Print(c, fmt.Sprintf("The rule %q still names %s. If you add the server under another name, change it in %s.", rule, name, h.AgentFile(console.Agent(c))))
	}
	for _, place := range removed.Data {
		console.Print(c, "Its data is still in "+plaintext.Line(place))
	}
	return err
}

func disconnectCommand() *cli.Command {
	return &cli.Command{
		Name:      "disconnect",
		Usage:     "drop a server's credentials and keep the server",
		ArgsUsage: "SERVER",
		Flags:     []cli.Flag{&cli.BoolFlag{Name: "revoke", Usage: "also ask the provider to end the grant, which other agents may share"}, yesFlag()},
		Action:    oneArg(disconnect),
	}
}

func disconnect(c *cli.Context, h *home.Home, name string) error {
	p := admin.Disconnect{OfServer: namedServer(c, name), Revoke: c.Bool("revoke")}
	planned, err := administer(c, h, admin.RemoteDisconnectPreview, p)
	if err != nil {
		return err
	}
	if p.Digest, err = confirmPlan(c, planned, "Disconnect "+name+"?"); err != nil {
		return err
	}
	done, err := administer(c, h, admin.RemoteDisconnect, p)
	if !audit.Done(err) && done.Revocation != signin.Failed {
		return err
	}
	dropped := "It held no credentials."
	if len(done.Dropped) > 0 {
		dropped = "Dropped " + strings.Join(done.Dropped, ", ") + "."
	}
	console.Print(c, fmt.Sprintf("Disconnected %s. %s", name, dropped))
	if len(done.Borrowers) > 0 {
		console.Print(c, "It is disconnected too for those that borrow it: "+strings.Join(done.Borrowers, ", ")+".")
	}
	if said := done.Revocation.Explain(); said != "" {
		console.Print(c, said)
	}
	return err
}
