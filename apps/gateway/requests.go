package gateway

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/apps/home"
	"github.com/toolgate/toolgate/apps/internal/console"
	"github.com/toolgate/toolgate/core/admin"
	"github.com/toolgate/toolgate/core/admin/accounts"
	"github.com/toolgate/toolgate/core/mcp/plaintext"
	"github.com/toolgate/toolgate/core/registry/install"
)

func requestsCommand() *cli.Command {
	role := func() cli.Flag {
		return &cli.StringFlag{Name: "role", Value: accounts.Admin.String(), Usage: "decide as a `ROLE`: manager or admin"}
	}
	return &cli.Command{
		Name:  "requests",
		Usage: "review and decide install requests",
		Subcommands: []*cli.Command{
			{
				Name: "list", Usage: "list the open requests", Action: noArgs(listRequests),
				Flags: []cli.Flag{console.JSONFlag(), &cli.BoolFlag{Name: "all", Usage: "list closed ones too"}},
			},
			{
				Name: "show", Usage: "show what a request would install", ArgsUsage: "ID",
				Flags: []cli.Flag{console.JSONFlag()}, Action: onRequest(showRequest),
			},
			{
				Name: "approve", Usage: "approve a request; an administrator's approval installs it", ArgsUsage: "ID", Action: onRequest(approveRequest),
				Flags: []cli.Flag{
					userFlag(), role(), yesFlag(),
					&cli.BoolFlag{Name: "no-probe", Usage: "install it without starting it once"},
					&cli.StringFlag{Name: "name", Usage: "install it as `NAME`, if the requested name has been taken since"},
				},
			},
			{
				Name: "deny", Usage: "deny a request and drop its values", ArgsUsage: "ID", Action: onRequest(denyRequest),
				Flags: []cli.Flag{userFlag(), role(), &cli.StringFlag{Name: "reason", Usage: "tell the requester `WHY`"}},
			},
		},
	}
}

func userFlag() cli.Flag {
	return &cli.StringFlag{Name: "user", Usage: "act on a request as the person `NAME`", DefaultText: "this account"}
}

// administerAs calls a method as the person and the role that the flags name. It
// believes them, since whoever can read the home is an administrator anyway.
func administerAs[P, R any](c *cli.Context, h *home.Home, role accounts.Role, method *admin.Method[P, R], params P) (result R, err error) {
	caller := accounts.Local(cmp.Or(c.String("user"), console.Caller().Name))
	if caller.Role = role; c.IsSet("role") {
		if caller.Role, err = accounts.ParseRole(c.String("role")); err != nil {
			return result, err
		}
	}
	return method.Call(c.Context, h.API(), caller, params)
}

func fileRequest(c *cli.Context, h *home.Home, p admin.RequestParams) error {
	p.Secret = c.StringSlice("secret")
	review, err := administer(c, h, admin.RequestPreview, p)
	if err != nil {
		return err
	}
	var hints []string
	for _, value := range review.Values {
		if !value.Marked {
			hints = append(hints, "--secret "+value.Name+" hides "+value.Shown)
		}
	}
	console.Print(c, "Approvers will see this:\n"+describePreview(review.Preview)+labelled("Secret?", hints...))
	if c.Bool("dry-run") {
		return nil
	}
	if err := goAhead(c, "Request it?"); err != nil {
		return err
	}
	r, err := administerAs(c, h, accounts.Member, admin.InstallRequest, p)
	if err != nil {
		return err
	}
	console.Print(c, fmt.Sprintf("Filed request %s. Until %s, somebody else can approve it with `toolgate requests approve %[1]s`.", r.ID, localMinute(r.Expires)))
	return nil
}

func localMinute(t time.Time) string { return t.Local().Format("2006-01-02 15:04") }

func allRequests(c *cli.Context, h *home.Home) (all []install.Request, err error) {
	list, err := administer(c, h, admin.RequestList, admin.None{})
	for _, r := range list.Requests {
		all = append(all, r.Request)
	}
	return all, err
}

func listRequests(c *cli.Context, h *home.Home) error {
	all, err := allRequests(c, h)
	if err != nil {
		return err
	}
	return console.Table[install.Request]{
		Headings: []string{"ID", "STATE", "BY", "AGENT", "SERVER", "FROM", "WARNINGS", "EXPIRES"},
		Cells: func(r install.Request) []string {
			from := cmp.Or(r.Origin.Server, r.Origin.Identifier, r.URL, strings.Join(r.Command[:min(1, len(r.Command))], ""))
			return []string{r.ID, string(r.State), r.By.Name, r.Agent, r.Name, from, fmt.Sprint(len(r.Findings)), localMinute(r.Expires)}
		},
		Empty: "No install request is open.",
	}.Print(c, slices.DeleteFunc(all, func(r install.Request) bool {
		return !r.State.Open() && !c.Bool("all") || console.NamedAgent(c) != "" && console.NamedAgent(c) != r.Agent
	}))
}

func onRequest(run func(*cli.Context, *home.Home, install.Request) error) cli.ActionFunc {
	return oneArg(func(c *cli.Context, h *home.Home, id string) error {
		all, err := allRequests(c, h)
		if at := slices.IndexFunc(all, func(r install.Request) bool { return r.ID == strings.TrimSpace(id) }); at >= 0 {
			return run(c, h, all[at])
		}
		return cmp.Or(err, fmt.Errorf("%w; see `toolgate requests list --all`", install.ErrNoRequest))
	})
}

func showRequest(c *cli.Context, _ *home.Home, r install.Request) error {
	if c.Bool("json") {
		return console.PrintJSON(c, r)
	}
	console.Print(c, plaintext.Line(fmt.Sprintf("Request %s by %s, %s: %s", r.ID, r.By.Name, localMinute(r.Created), r.State)))
	console.Print(c, describePreview(r.Preview))
	for _, d := range r.Decisions {
		word := "Denied"
		if d.Approved {
			word = "Approved"
		}
		console.Print(c, plaintext.Line(strings.TrimSpace(fmt.Sprintf("%s by %s (%s), %s. %s", word, d.By.Name, d.By.Role, localMinute(d.Time), d.Reason))))
	}
	return nil
}

func approveRequest(c *cli.Context, h *home.Home, r install.Request) error {
	if err := showRequest(c, h, r); err != nil {
		return err
	}
	if err := goAhead(c, "Approve it?"); err != nil {
		return err
	}
	decided, err := administerAs(c, h, accounts.Admin, admin.RequestDecide, admin.RequestDecision{ID: r.ID, Approve: new(true), NoProbe: c.Bool("no-probe"), ServerName: c.String("name")})
	switch {
	case err != nil:
		return err
	case decided.State.Open():
		console.Print(c, "Approved. It now awaits an administrator.")
		return nil
	}
	return reportInstall(c, decided.Report)
}

func denyRequest(c *cli.Context, h *home.Home, r install.Request) error {
	_, err := administerAs(c, h, accounts.Admin, admin.RequestDecide, admin.RequestDecision{ID: r.ID, Approve: new(false), Reason: c.String("reason")})
	return conclude(c, err, fmt.Sprintf("Denied request %s.", r.ID))
}
