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
	"github.com/toolgate/toolgate/core/admin/accounts"
	"github.com/toolgate/toolgate/core/store/secret"
)

func userCommand() *cli.Command {
	fromStdin := func() cli.Flag { return &cli.BoolFlag{Name: "password-stdin", Usage: "read the password from stdin"} }
	return &cli.Command{
		Name:  "user",
		Usage: "say who may use the gateway",
		Subcommands: []*cli.Command{
			{
				Name: "add", Usage: "make a user", ArgsUsage: "NAME --role admin|manager|member", Action: oneArg(addUser),
				Flags: []cli.Flag{&cli.StringFlag{Name: "role", Value: "member", Usage: "admin, manager or member"}, fromStdin()},
			},
			{Name: "list", Usage: "list the users", Flags: []cli.Flag{console.JSONFlag()}, Action: noArgs(listUsers)},
			{Name: "role", Usage: "change a user's role", ArgsUsage: "NAME admin|manager|member", Action: withArgs(2, 2, setRole)},
			{Name: "password", Usage: "set a user's password and end their sessions", ArgsUsage: "NAME", Flags: []cli.Flag{fromStdin()}, Action: oneArg(setPassword)},
			{Name: "remove", Usage: "remove a user with their sessions and tokens", ArgsUsage: "NAME", Action: oneArg(removeUser)},
			{
				Name: "approvers", Usage: "name who besides the administrators decides an agent's calls", ArgsUsage: "[NAME...]", Action: console.WithHome(setApprovers),
				Flags: []cli.Flag{&cli.BoolFlag{Name: "none", Usage: "leave it to the administrators"}},
			},
			{
				Name: "sso-secret", Usage: "seal the client secret for single sign-on, read from stdin", Action: noArgs(setSSOSecret),
				Flags: []cli.Flag{&cli.BoolFlag{Name: "none", Usage: "drop it, for a public client"}},
			},
		},
	}
}

// readPassword gives none if there is nobody to ask and stdin was not offered.
func readPassword(c *cli.Context) (secret.Text, error) {
	if !c.Bool("password-stdin") && !console.Interactive() {
		return secret.Text{}, nil
	}
	password, err := console.ReadSecret(c, "Password")
	switch {
	case err == nil && password.IsZero() && c.Bool("password-stdin"):
		return password, errors.New("stdin holds no password")
	case err != nil, password.IsZero(), !console.Interactive():
		return password, err
	}
	again, err := console.ReadSecret(c, "The same again")
	if err == nil && !again.Equal(password) {
		err = errors.New("the two passwords differ; nothing was changed")
	}
	return password, err
}

func addUser(c *cli.Context, h *home.Home, name string) error {
	role, err := accounts.ParseRole(c.String("role"))
	if err != nil {
		return err
	}
	password, err := readPassword(c)
	if err != nil {
		return err
	}
	user, err := h.Accounts().AddUser(c.Context, person(), name, role, password)
	if err != nil {
		return err
	}
	console.Print(c, fmt.Sprintf("Added %s as %s.", user.Name, user.Role))
	if password.IsZero() {
		console.Print(c, fmt.Sprintf("There is no password yet: `toolgate user password %s` sets one, and `toolgate token create --user %[1]s` makes a token.", console.Quote(user.Name)))
	}
	return nil
}

func listUsers(c *cli.Context, h *home.Home) error {
	users, err := h.Accounts().Users(c.Context)
	if err != nil {
		return err
	}
	return console.Table[accounts.User]{
		Headings: []string{"NAME", "ROLE", "SIGN-IN", "APPROVES FOR"},
		Cells: func(u accounts.User) []string {
			return []string{u.Name, u.Role.String(), string(u.SignIn), strings.Join(u.Approves, ", ")}
		},
		Empty: "No users yet. `toolgate serve` prints a link that makes the first.",
	}.Print(c, users)
}

func setRole(c *cli.Context, h *home.Home, args []string) error {
	role, err := accounts.ParseRole(args[1])
	if err != nil {
		return err
	}
	return conclude(c, h.Accounts().SetRole(c.Context, person(), args[0], role), fmt.Sprintf("%s is now %s.", args[0], role))
}

func setPassword(c *cli.Context, h *home.Home, name string) error {
	password, err := readPassword(c)
	switch {
	case err != nil:
		return err
	case password.IsZero():
		return errors.New("type a password at a terminal, or give one with --password-stdin")
	}
	return conclude(c, h.Accounts().SetPassword(c.Context, person(), name, password), "Set the password of "+name+" and ended their sessions.")
}

func removeUser(c *cli.Context, h *home.Home, name string) error {
	return conclude(c, h.Accounts().RemoveUser(c.Context, person(), name), "Removed "+name+" with their sessions and tokens.")
}

func setApprovers(c *cli.Context, h *home.Home) error {
	names := slices.DeleteFunc(c.Args().Slice(), func(arg string) bool { return arg == "--" })
	if (len(names) == 0) != c.Bool("none") {
		return console.UsageError(c)
	}
	_, err := administer(c, h, admin.SetApprovers, admin.NamedApprovers{Agent: h.Agent(), Users: names})
	who := strings.Join(append([]string{"administrators"}, names...), ", ")
	return conclude(c, err, "The calls of agent "+h.Agent()+" are decided by: "+who+".")
}

func setSSOSecret(c *cli.Context, h *home.Home) error {
	if c.Bool("none") {
		return conclude(c, h.Accounts().SetSSOSecret(c.Context, person(), secret.Text{}), "Dropped the client secret.")
	}
	value, err := console.ReadSecret(c, "Client secret")
	switch {
	case err != nil:
		return err
	case value.IsZero():
		return errors.New("stdin holds no secret; --none drops the stored one")
	}
	return conclude(c, h.Accounts().SetSSOSecret(c.Context, person(), value), "Sealed the client secret. It holds from the next sign-in on.")
}
