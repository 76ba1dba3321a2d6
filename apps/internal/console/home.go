package console

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/user"

	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/adapters/commandline"
	"github.com/toolgate/toolgate/apps/home"
	"github.com/toolgate/toolgate/core/admin/accounts"
	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/server"
)

const agentVariable = commandline.AgentVariable

// HomeFlags returns the flags that every command takes.
func HomeFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "home", Usage: "keep everything in `DIR`", EnvVars: []string{home.DirVariable}, DefaultText: "~/.toolgate"},
		&cli.StringFlag{Name: "agent", Usage: "act for the agent `NAME`", EnvVars: []string{agentVariable}, DefaultText: agent.Default},
	}
}

// HomeOptions returns the options for the home that those flags name.
func HomeOptions(c *cli.Context) home.Options {
	return home.Options{Dir: c.String("home"), Log: newLogger(c), InProject: true, IsCommand: true}
}

// WithHome opens the home for the length of a command.
func WithHome(run func(*cli.Context, *home.Home) error) cli.ActionFunc {
	return func(c *cli.Context) error { return UseHome(c, HomeOptions(c), run) }
}

// UseHome is [WithHome] for a command that changes the options first.
func UseHome(c *cli.Context, options home.Options, run func(*cli.Context, *home.Home) error) error {
	if err := server.CheckName("agent", Agent(c)); err != nil {
		return err
	}
	h, err := home.Open(options)
	if err != nil {
		return err
	}
	if err := commandline.UpgradeCopy(h.Dir); err != nil {
		h.Log.Warn().Err(err).Msg("the entries that `go run` wrote still start the earlier version")
	}
	return errors.Join(run(c, h), h.Close())
}

// Agent returns the name of the agent that the command acts for.
func Agent(c *cli.Context) string { return cmp.Or(NamedAgent(c), agent.Default) }

// NamedAgent returns the agent that --agent or the environment names, or "" if neither does.
func NamedAgent(c *cli.Context) string { return c.String("agent") }

// CheckEntry is for the commands that a client's config starts. It returns an
// error if the entry names another agent than the environment does.
func CheckEntry(c *cli.Context) error {
	running := os.Getenv(agentVariable)
	if err := agent.CheckEntry(running, Agent(c)); err != nil {
		return fmt.Errorf("--agent %s differs from %s=%s: %w", Agent(c), agentVariable, running, err)
	}
	return nil
}

// Caller returns whoever runs the command, named for the audit log.
func Caller() accounts.Caller {
	if account, err := user.Current(); err == nil && account.Username != "" {
		return accounts.Local(account.Username)
	}
	return accounts.Local(fmt.Sprint("uid ", os.Getuid()))
}
