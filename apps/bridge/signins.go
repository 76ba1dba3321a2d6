package bridge

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/adapters/console"
	"github.com/toolgate/toolgate/apps/internal/home"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/signin"
)

func listCommand() *cli.Command {
	return &cli.Command{
		Name:   "list",
		Usage:  "list the sign-ins that bridges to a URL have made",
		Flags:  []cli.Flag{console.JSONFlag()},
		Action: home.Action(list),
	}
}

func forgetCommand() *cli.Command {
	return &cli.Command{
		Name:      "forget",
		Usage:     "drop one of those sign-ins, or all at a host",
		ArgsUsage: "NAME|HOST",
		Flags:     []cli.Flag{&cli.BoolFlag{Name: "revoke", Usage: "also ask the provider to end the grant"}},
		Action:    home.Action(forget),
	}
}

type signInRow struct {
	Name     string        `json:"name"`
	Host     string        `json:"host"`
	Status   server.Status `json:"status"`
	Auth     server.Auth   `json:"auth"`
	SignedIn time.Time     `json:"signed_in"`
}

func list(c *cli.Context, h *home.Home) error {
	if _, err := console.Args(c, 0, 0); err != nil {
		return err
	}
	records, err := h.SignIn.Standalone(c.Context)
	if err != nil {
		return err
	}
	rows := make([]signInRow, len(records))
	for i, r := range records {
		rows[i] = signInRow{Name: r.Name, Host: r.Remote.Host(), Status: r.Status, Auth: r.Remote.Auth, SignedIn: r.Updated}
	}
	return console.Table[signInRow]{
		Headings: []string{"NAME", "HOST", "STATUS", "SIGN-IN", "SINCE"},
		Cells: func(r signInRow) []string {
			return []string{r.Name, r.Host, string(r.Status), string(r.Auth), r.SignedIn.Local().Format(time.DateTime)}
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
		console.Print(c, fmt.Sprintf("Forgot %s (%s).", record.Name, record.Remote.Host())+map[signin.Revocation]string{
			signin.LocalOnly:   " The grant was not revoked: you can end it in your account with the provider.",
			signin.Requested:   " Revocation was requested; your account with the provider shows whether the grant has ended.",
			signin.Unsupported: " The provider offers no revocation: end the grant in your account there.",
		}[done.Revocation])
	}
	return err
}
