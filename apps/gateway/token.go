package gateway

import (
	"errors"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/apps/home"
	"github.com/toolgate/toolgate/apps/internal/console"
	"github.com/toolgate/toolgate/core/admin"
	"github.com/toolgate/toolgate/core/admin/accounts"
)

func tokenCommand() *cli.Command {
	return &cli.Command{
		Name:  "token",
		Usage: "make and revoke the tokens of agents and of the API",
		Subcommands: []*cli.Command{
			{
				Name: "create", Usage: "make a token and print it, once", ArgsUsage: "--agent NAME | --user NAME", Action: noArgs(createToken),
				Flags: []cli.Flag{
					&cli.StringFlag{Name: "user", Usage: "the user whose role it has; an agent's token has none"},
					&cli.StringFlag{Name: "lane", Usage: "`LANE` explore lets an agent call only tools that read", DefaultText: "normal"},
					&cli.StringFlag{Name: "label", Usage: "`TEXT` that says what it is for"},
					&cli.StringFlag{Name: "expires", Usage: "end it after a `SPAN` such as 12h or 30d", DefaultText: "never"},
				},
			},
			{Name: "list", Usage: "list the tokens", Flags: []cli.Flag{console.JSONFlag()}, Action: noArgs(listTokens)},
			{Name: "revoke", Usage: "end a token", ArgsUsage: "ID|TOKEN", Action: oneArg(revokeToken)},
		},
	}
}

func createToken(c *cli.Context, h *home.Home) error {
	wanted := admin.NewToken{User: c.String("user"), Agent: h.NamedAgent, Lane: c.String("lane"), Label: c.String("label"), Expires: c.String("expires")}
	if (wanted.User == "") == (wanted.Agent == "") {
		return errors.New("a token is for either a user or an agent: give --user, or else --agent or TOOLGATE_AGENT_ID")
	}
	created, err := administer(c, h, admin.TokenCreate, wanted)
	if err != nil {
		return err
	}
	console.Print(c, created.Secret)
	console.Tell(c, "It cannot be shown again. `toolgate token revoke "+created.ID+"` ends it.")
	if created.Agent != "" {
		console.Tell(c, "The agent sends it as `Authorization: Bearer` to "+h.Config.Gateway.PublicURL+"/mcp, or to /mcp/SERVER for one server, while `toolgate serve` runs.")
	}
	return nil
}

func listTokens(c *cli.Context, h *home.Home) error {
	tokens, err := h.Accounts().Tokens(c.Context)
	if err != nil {
		return err
	}
	tokens = slices.DeleteFunc(tokens, func(t accounts.Token) bool { return h.NamedAgent != "" && t.Agent != h.NamedAgent })
	return console.Table[accounts.Token]{
		Headings: []string{"ID", "USER", "AGENT", "LANE", "CREATED", "EXPIRES", "LABEL"},
		Cells: func(t accounts.Token) []string {
			expires := "never"
			if !t.Expires.IsZero() {
				expires = localTime(t.Expires)
			}
			var lane string
			if t.Agent != "" {
				lane = t.Lane.String()
			}
			return []string{t.ID, t.User, t.Agent, lane, localTime(t.Created), expires, t.Label}
		},
		Empty: "No tokens. `toolgate token create` makes one, with --agent NAME or --user NAME.",
	}.Print(c, tokens)
}

func revokeToken(c *cli.Context, h *home.Home, given string) error {
	id, err := h.Accounts().RevokeToken(c.Context, person(), given)
	return conclude(c, err, "Revoked "+id+".")
}
