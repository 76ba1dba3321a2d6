package gateway

import (
	"errors"
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/apps/home"
	"github.com/toolgate/toolgate/apps/internal/console"
	"github.com/toolgate/toolgate/core/admin"
	"github.com/toolgate/toolgate/core/approval"
	"github.com/toolgate/toolgate/core/automation/autopilot"
)

func webhookCommand() *cli.Command {
	return &cli.Command{
		Name:  "webhook",
		Usage: "announce waiting calls and needed sign-ins, in Slack or elsewhere",
		Subcommands: []*cli.Command{
			{
				Name: "set", Usage: "read the webhook's URL from stdin, and print a new signing secret", Action: console.WithHome(setWebhook),
				Flags: []cli.Flag{&cli.StringSliceFlag{Name: "allow-private", Usage: "allow a `HOST`, address or range on a private network"}},
			},
			{Name: "test", Usage: "send a test notice to the webhook and to notify_command", Action: noArgs(testWebhook)},
			{Name: "remove", Usage: "forget the webhook", Action: noArgs(removeWebhook)},
		},
	}
}

func setWebhook(c *cli.Context, h *home.Home) error {
	const how = "the URL is often a credential, so it is read from stdin: run `toolgate approvals webhook set` and paste it, or pipe it in"
	if c.Args().Present() {
		return errors.New(how)
	}
	url, err := console.ReadSecret(c, "Webhook URL")
	if err != nil {
		return err
	}
	if url.IsZero() {
		return errors.New("no URL was given; " + how)
	}
	hook, err := administer(c, h, admin.WebhookSet, admin.NewWebhook{URL: url, AllowPrivate: c.StringSlice("allow-private")})
	if err != nil {
		return err
	}
	console.Tell(c, fmt.Sprintf("Notices now go to %s; `toolgate approvals webhook test` sends one.\nThey are signed with this secret, which is not shown again:", hook.Host))
	console.Print(c, hook.Secret)
	return nil
}

func testWebhook(c *cli.Context, h *home.Home) error {
	err := h.Notify(c.Context, approval.Notice{Type: approval.Test})
	if errors.Is(err, autopilot.ErrNoNoticeTarget) {
		return errors.New("there is nowhere to announce: run `toolgate approvals webhook set`, or set notify_command under [approvals] in config.toml")
	}
	return conclude(c, err, "The test notice was delivered.")
}

func removeWebhook(c *cli.Context, h *home.Home) error {
	_, err := administer(c, h, admin.WebhookSet, admin.NewWebhook{})
	return conclude(c, err, "No webhook is set now.")
}
