package gateway

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/apps/home"
	"github.com/toolgate/toolgate/apps/internal/console"
	"github.com/toolgate/toolgate/core/admin"
	"github.com/toolgate/toolgate/core/admin/plan"
	"github.com/toolgate/toolgate/core/gate/pin"
	"github.com/toolgate/toolgate/core/mcp/plaintext"
	"github.com/toolgate/toolgate/core/registry/install"
)

func outdatedCommand() *cli.Command {
	return &cli.Command{
		Name:   "outdated",
		Usage:  "list the installed servers that have a newer version, or whose version was withdrawn",
		Flags:  []cli.Flag{console.JSONFlag()},
		Action: noArgs(listOutdated),
	}
}

func listOutdated(c *cli.Context, h *home.Home) error {
	list, err := administer(c, h, admin.ServerOutdated, admin.AnyAgent{Agent: console.NamedAgent(c)})
	if err != nil {
		return err
	}
	err = console.Table[install.Outdated]{
		Headings: []string{"AGENT", "SERVER", "PACKAGE", "CURRENT", "LATEST"},
		Cells: func(o install.Outdated) []string {
			problem := strings.Join(strings.Fields(o.Problem), " ") // An error from npm has many lines.
			return []string{o.Agent, o.Name, o.Package, o.Current, strings.Join(slices.DeleteFunc([]string{o.Latest, problem, o.Withdrawn}, func(s string) bool { return s == "" }), "; ")}
		},
		Empty: "Every installed server is up to date.",
	}.Print(c, list.Servers)
	if err == nil && slices.ContainsFunc(list.Servers, func(o install.Outdated) bool { return o.Deleted }) {
		return errors.New("the registry has deleted an installed version: remove that server, or move it to another version")
	}
	if err == nil && slices.ContainsFunc(list.Servers, func(o install.Outdated) bool { return o.Problem != "" }) {
		return errors.New("for some servers no latest version was found; the listing says why")
	}
	return err
}

func upgradeCommand() *cli.Command {
	return &cli.Command{
		Name:        "upgrade",
		Usage:       "move a server to its latest version, or to the one named",
		ArgsUsage:   "SERVER[@VERSION]",
		Description: "It starts the new version with your values and shows how the tools change before it saves.",
		Flags:       append(valueFlags(), &cli.BoolFlag{Name: "dry-run", Usage: "start the new version and show the changes, but save nothing"}),
		Action:      oneArg(upgradeServer),
	}
}

func upgradeServer(c *cli.Context, h *home.Home, wanted string) error {
	name, version := splitVersion(wanted)
	p := admin.Upgrade{OfServer: namedServer(c, name), Version: version, DryRun: true}
	if err := reviewUpgrade(c, h, &p); errors.Is(err, install.ErrUpToDate) {
		console.Print(c, err.Error()+".")
		return nil
	} else if err != nil {
		return err
	}
	if err := goAhead(c, "Start this version once, with your values?"); err != nil {
		return err
	}
	tried, err := administer(c, h, admin.ServerUpgrade, p)
	if err != nil {
		return err
	}
	console.Print(c, plaintext.Line(fmt.Sprintf("From %s to %s:", tried.From, tried.To))+labelled("Delete", plan.Describe(tried.Deletes)...))
	verb := "Upgrade"
	if tried.Downgrade {
		verb = "Downgrade"
	}
	console.Print(c, describeToolChanges(tried.Tools))
	if c.Bool("dry-run") {
		return nil
	}
	if err := goAhead(c, verb+" it?"); err != nil {
		return err
	}
	p.DryRun, p.Digest, p.Trial = false, tried.Digest, tried.Trial
	_, err = administer(c, h, admin.ServerUpgrade, p)
	return conclude(c, err, plaintext.Line(fmt.Sprintf("%sd %s to %s.", verb, name, tried.To)))
}

// reviewUpgrade shows the new version. It asks only for the values that this version needs and the old one did not.
func reviewUpgrade(c *cli.Context, h *home.Home, p *admin.Upgrade) error {
	given, err := givenValues(c)
	if err != nil {
		return err
	}
	u, err := administer(c, h, admin.UpgradeReview, *p)
	if err != nil {
		return err
	}
	p.Reviewed = new(u)
	if p.Env, err = askValues(c, u.InputsToAsk(given), given); err != nil {
		return err
	}
	if u, err = administer(c, h, admin.UpgradeReview, *p); err != nil {
		return err
	}
	console.Print(c, describePreview(u.Preview()))
	if u.IsDowngrade() {
		console.Print(c, plaintext.Line(fmt.Sprintf("This is a downgrade: %s is older than %s.", u.To, u.From)))
	}
	return explainMissing(u.Err())
}

func describeToolChanges(changes []install.ToolChange) string {
	if len(changes) == 0 {
		return "The tools stay as they are."
	}
	standing := func(e admin.Explanation) string { return effects(e) + "; " + verdict(e) }
	var out strings.Builder
	for _, change := range changes {
		judged := standing(change.After)
		switch before := standing(change.Before); {
		case change.Kind == install.ToolRemoved:
			judged = before
		case change.Kind == install.ToolChanged && before != judged:
			judged = before + " -> " + judged
		}
		fmt.Fprintf(&out, "%s %s (%s)\n", change.Kind, plaintext.Line(change.Tool), judged)
		if change.NeedsReview {
			out.WriteString("  The upgrade does not accept this definition: see `toolgate tools review`.\n")
		}
		out.WriteString(describeChange(pin.Review{Reasons: change.Reasons, Differences: change.Differences}))
	}
	return strings.TrimSuffix(out.String(), "\n")
}
