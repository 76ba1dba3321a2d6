package gateway

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/apps/home"
	"github.com/toolgate/toolgate/apps/internal/console"
	"github.com/toolgate/toolgate/core/admin"
	"github.com/toolgate/toolgate/core/approval"
)

func approvalsCommand() *cli.Command {
	return &cli.Command{
		Name:        "approvals",
		Usage:       "decide on calls that wait for a person",
		Description: "These commands cover every agent, unless one is named.",
		Subcommands: []*cli.Command{
			{Name: "watch", Usage: "show each call as it arrives, and ask", Action: noArgs(watchCards)},
			{
				Name: "list", Usage: "list the pending calls; with --json, every retained card", Action: noArgs(listCards),
				Flags: []cli.Flag{&cli.BoolFlag{Name: "all", Usage: "list the answered ones too"}, console.JSONFlag()},
			},
			{Name: "show", Usage: "show a call with its whole arguments", ArgsUsage: "ID", Flags: []cli.Flag{console.JSONFlag()}, Action: console.WithHome(showCard)},
			{
				Name: "approve", Usage: "let a call run, once", ArgsUsage: "ID", Action: console.WithHome(approveCard),
				Flags: []cli.Flag{&cli.StringFlag{Name: "for", Usage: "also answer this rule for this tool for a `SPAN` such as 1h, whatever the arguments"}},
			},
			{
				Name: "deny", Usage: "refuse a call", ArgsUsage: "ID", Action: console.WithHome(denyCard),
				Flags: []cli.Flag{&cli.StringFlag{Name: "reason", Usage: "`TEXT` for the model to read"}},
			},
			{Name: "grants", Usage: "list the standing approvals that --for has made", Flags: []cli.Flag{console.JSONFlag()}, Action: noArgs(listGrants)},
			{Name: "revoke", Usage: "end a standing approval", ArgsUsage: "ID", Action: oneArg(revokeGrant)},
			webhookCommand(),
		},
	}
}

func listCards(c *cli.Context, h *home.Home) error {
	cards, err := h.Inbox.List(c.Context, h.NamedAgent)
	if err != nil {
		return err
	}
	if c.Bool("json") {
		return printExactJSON(c, cards)
	}
	empty := "No call has asked for approval in the last day."
	if !c.Bool("all") {
		cards = slices.DeleteFunc(cards, func(card approval.Card) bool { return card.State != approval.Pending })
		empty = "No call is waiting. `toolgate approvals list --all` shows the answered ones."
	}
	return console.Table[approval.Card]{
		Headings: []string{"ID", "STATE", "ASKED", "AGENT", "SERVER", "TOOL", "ARGUMENTS"},
		Cells: func(card approval.Card) []string {
			return []string{card.ID, string(card.State), span(time.Since(card.Created)) + " ago", card.Agent, card.Server, card.Tool, glance(card)}
		},
		Empty: empty,
	}.Print(c, cards)
}

func showCard(c *cli.Context, h *home.Home) error {
	card, err := namedCard(c, h)
	if err != nil {
		return err
	}
	if c.Bool("json") {
		return printExactJSON(c, card)
	}
	console.Print(c, describeCard(card))
	return nil
}

func approveCard(c *cli.Context, h *home.Home) (err error) {
	decision := approval.Decision{Approve: true, By: person()}
	if c.IsSet("for") {
		if decision.For, err = parseSpan(c.String("for")); err != nil {
			return err
		}
	}
	return decideCard(c, h, decision)
}

func denyCard(c *cli.Context, h *home.Home) error {
	return decideCard(c, h, approval.Decision{By: person(), Reason: c.String("reason")})
}

func decideCard(c *cli.Context, h *home.Home, decision approval.Decision) error {
	card, err := namedCard(c, h)
	if err != nil {
		return err
	}
	if card, err = h.Inbox.Decide(c.Context, card.ID, decision); err != nil {
		return err
	}
	console.Print(c, describeDecision(card, decision))
	return nil
}

func listGrants(c *cli.Context, h *home.Home) error {
	grants, err := h.Inbox.Grants(c.Context, h.NamedAgent)
	if err != nil {
		return err
	}
	return console.Table[approval.Grant]{
		Headings: []string{"ID", "UNTIL", "BY", "AGENT", "SERVER", "TOOL", "RULE"},
		Cells: func(g approval.Grant) []string {
			return []string{g.ID, localTime(g.Until), g.By, g.Agent, g.Server, g.Tool, g.Rule}
		},
		Empty: "No standing approvals. `toolgate approvals approve ID --for 1h` makes one.",
	}.Print(c, grants)
}

func revokeGrant(c *cli.Context, h *home.Home, id string) error {
	id = cardID(id)
	return conclude(c, h.Inbox.Revoke(c.Context, h.NamedAgent, id, person()), "Revoked "+id+". The calls that it covered ask again.")
}

func namedCard(c *cli.Context, h *home.Home) (approval.Card, error) {
	args, err := console.Args(c, 1, 1)
	if err != nil {
		return approval.Card{}, err
	}
	id := cardID(args[0])
	card, err := h.Inbox.Card(c.Context, id)
	if err == nil && h.NamedAgent != "" && card.Agent != h.NamedAgent {
		err = fmt.Errorf("card %s belongs to agent %s, not %s: name that agent with --agent", id, card.Agent, h.NamedAgent)
	}
	return card, err
}

func cardID(typed string) string { return strings.ToLower(strings.TrimSpace(typed)) }

func parseSpan(text string) (time.Duration, error) {
	length, err := admin.ParseSpan("for", text)
	if err != nil || length == 0 {
		return 0, errors.New("a standing approval lasts for a span such as 30m, 1h or 2d")
	}
	return length, nil
}
