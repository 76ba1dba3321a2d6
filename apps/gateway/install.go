package gateway

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/apps/home"
	"github.com/toolgate/toolgate/apps/internal/console"
	"github.com/toolgate/toolgate/core/mcp/plaintext"
	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/registry/catalogue"
	"github.com/toolgate/toolgate/core/registry/install"
)

func installCommand() *cli.Command {
	return &cli.Command{
		Name:        "install",
		Usage:       "install a server from the catalogue or the registry",
		ArgsUsage:   "[NAME[@VERSION]]",
		Description: "Without a name, it lists the catalogue. `toolgate search` finds the registry's names.",
		Flags: append(append(valueFlags(), console.LimitFlags()...),
			&cli.StringFlag{Name: "as", Usage: "call the server `NAME`"},
			&cli.BoolFlag{Name: "package", Usage: "take the package, where there is also a hosted endpoint"},
			&cli.BoolFlag{Name: "remote", Usage: "take the hosted endpoint, where there is also a package"},
			&cli.IntFlag{Name: "choice", Usage: "take way number `N` of several", DefaultText: "the first"},
			noProbeFlag(),
			&cli.BoolFlag{Name: "dry-run", Usage: "show what would be installed, and stop"},
			&cli.BoolFlag{Name: "request", Usage: "file a request for a manager and an administrator to approve"},
			&cli.StringSliceFlag{Name: "secret", Usage: "hide the value `NAME`, such as env.TEAM or arg.3, from a request's approvers"},
			userFlag(), &cli.BoolFlag{Name: "json", Usage: "print the catalogue as JSON"},
		),
		Action: optionalArg(installServer),
	}
}

func installServer(c *cli.Context, h *home.Home, wanted string) (err error) {
	switch {
	case wanted == "":
		return listCatalogue(c)
	case c.IsSet("secret") && !c.Bool("request"):
		return errors.New("--secret hides a value from a request's approvers, so it needs --request")
	case c.Bool("json"):
		return errors.New("--json is for listing the catalogue; `toolgate tools SERVER --json` lists an installed server's tools")
	}
	order := install.Order{Agent: h.Agent(), Name: c.String("as")}
	if order.Values, err = givenValues(c); err != nil {
		return err
	}
	if order.Limits, err = console.ReadLimits(c); err != nil {
		return err
	}
	if order.Candidate, err = chooseOffer(c, h, wanted); err != nil {
		return err
	}
	plan, err := planOrder(c, h, order)
	switch {
	case err == nil && c.Bool("request"):
		return fileRequest(c, h, plan)
	case err != nil, c.Bool("dry-run"):
		return err
	}
	if twin, err := h.Installer().FindDuplicate(c.Context, plan); err != nil {
		return err
	} else if twin != "" && order.Name == "" {
		console.Print(c, fmt.Sprintf("Nothing was changed: agent %s already has it, as %s. --as NAME installs a second.", order.Agent, twin))
		if !order.Limits.IsZero() {
			return fmt.Errorf("its limits were not changed either: `toolgate confine %s` takes those flags", twin)
		}
		return nil
	}
	if err := goAhead(c, "Install it?"); err != nil {
		return err
	}
	if plan, err = agreeToPlan(c, h.Installer(), plan); err != nil {
		return err
	}
	outcome, err := h.Installer().Install(c.Context, plan, beginInstall(c, plan))
	if err != nil {
		return explainNoStart(err)
	}
	return reportInstall(c, h, outcome)
}

// splitVersion reads NAME[@VERSION].
func splitVersion(text string) (name, version string) {
	text = strings.TrimSpace(text)
	if at := strings.LastIndexByte(text, '@'); at > 0 {
		return text[:at], text[at+1:]
	}
	return text, ""
}

func chooseOffer(c *cli.Context, h *home.Home, wanted string) (none registry.Candidate, err error) {
	feed, err := h.Registry()
	if err != nil {
		return none, err
	}
	name, version := splitVersion(wanted)
	offers, err := install.Candidates(c.Context, feed, name, version)
	if err != nil {
		return none, err
	}
	var lines []string
	var fitting []int
	var packaged, hosted bool
	for i, offer := range offers {
		local := offer.Command != nil
		if local && c.Bool("remote") || !local && c.Bool("package") {
			continue
		}
		fitting, packaged, hosted = append(fitting, i+1), packaged || local, hosted || !local
		lines = append(lines, fmt.Sprintf("\n  %d  %s", i+1, describeOffer(offer)))
	}
	menu, choice := strings.Join(lines, ""), c.Int("choice")
	switch {
	case len(fitting) == 0:
		return none, fmt.Errorf("%s cannot be installed in that way: leave out --package or --remote", name)
	case c.IsSet("choice"):
	case len(fitting) > 1 && mayAsk(c):
		console.Tell(c, name+" comes in several ways:"+menu)
		answer, err := askLine(c, "Which one? ")
		if err != nil {
			return none, err
		}
		choice, _ = strconv.Atoi(answer)
	case packaged && hosted:
		return none, fmt.Errorf("%s has both a package and a hosted endpoint: choose with --package, --remote or --choice N%s", name, menu)
	default:
		if choice = fitting[0]; len(fitting) > 1 {
			console.Tell(c, "Taking the first of these; --choice N takes another:"+menu)
		}
	}
	if !slices.Contains(fitting, choice) {
		return none, fmt.Errorf("choose one of these by its number:%s", menu)
	}
	return offers[choice-1], nil
}

func describeOffer(offer registry.Candidate) string {
	if offer.Command == nil {
		return plaintext.Line("hosted at " + offer.Display(nil).URL)
	}
	return plaintext.Line(fmt.Sprintf("%s package %s %s", offer.Origin.Kind, offer.Origin.Identifier, offer.Origin.Version))
}

type catalogueRow struct {
	Name        string `json:"name"`
	Title       string `json:"title"`
	Description string `json:"description"`
	Package     string `json:"package,omitzero"`
	Version     string `json:"version,omitzero"`
	URL         string `json:"url,omitzero"`
}

func listCatalogue(c *cli.Context) error {
	var rows []catalogueRow
	for _, e := range catalogue.Entries() {
		rows = append(rows, catalogueRow{e.Name, e.Title, e.Description, e.Origin.Identifier, e.Origin.Version, e.Display(nil).URL})
	}
	err := console.Table[catalogueRow]{
		Headings: []string{"NAME", "WHAT IT DOES", "FROM", "VERSION"},
		Cells:    func(r catalogueRow) []string { return []string{r.Name, r.Description, r.Package + r.URL, r.Version} },
	}.Print(c, rows)
	if !c.Bool("json") {
		console.Tell(c, "`toolgate install NAME` installs one, and `toolgate search WORD` finds more in the registry.")
	}
	return err
}
