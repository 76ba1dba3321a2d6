package bridge

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/apps/home"
	"github.com/toolgate/toolgate/apps/internal/console"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/signin"
)

func listCommand() *cli.Command {
	return &cli.Command{
		Name:   "list",
		Usage:  "list the sign-ins that bridges to a URL have made",
		Flags:  []cli.Flag{console.JSONFlag()},
		Action: console.WithHome(list),
	}
}

func forgetCommand() *cli.Command {
	return &cli.Command{
		Name:      "forget",
		Usage:     "drop one of those sign-ins, or all at a host",
		ArgsUsage: "NAME|HOST",
		Flags:     []cli.Flag{&cli.BoolFlag{Name: "revoke", Usage: "also ask the provider to end the grant"}},
		Action:    console.WithHome(forget),
	}
}

func list(c *cli.Context, h *home.Home) error {
	if _, err := console.Args(c, 0, 0); err != nil {
		return err
	}
	records, err := h.SignIn.Standalone(c.Context)
	if err != nil {
		return err
	}
	rows := make([]server.Summary, len(records))
	for i, record := range records {
		rows[i] = record.Summary()
	}
	return console.Table[server.Summary]{
		Headings: []string{"NAME", "HOST", "STATUS", "SIGN-IN", "SINCE"},
		Cells: func(r server.Summary) []string {
			return []string{r.Name, r.Host, string(r.Status), r.SignIn(), r.Updated.Local().Format(time.DateTime)}
		},
		Empty: "No bridge to a URL has signed in. `toolgate list` shows the agents' servers.",
	}.Print(c, rows)
}

func forget(c *cli.Context, h *home.Home) error {
	args, err := console.Args(c, 1, 1)
	if err != nil {
		return err
	}
	records, err := h.SignIn.Standalone(c.Context)
	if err != nil {
		return err
	}
	records = slices.DeleteFunc(records, func(r server.Record) bool { return r.Name != args[0] && !strings.EqualFold(r.Remote.Host(), args[0]) })
	if len(records) == 0 {
		return errors.New("no sign-in has that name or host: `toolgate bridge list` shows them")
	}
	for _, record := range records {
		done, failure := h.SignIn.Forget(c.Context, record.Name, c.Bool("revoke"))
		if err = errors.Join(err, failure); failure != nil && done.Revocation != signin.Failed {
			continue
		}
		console.Print(c, strings.TrimSpace(fmt.Sprintf("Forgot %s (%s). %s", record.Name, record.Remote.Host(), done.Revocation.Explain())))
	}
	return err
}
