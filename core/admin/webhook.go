package admin

import (
	"context"
	"errors"
	"strings"

	"github.com/toolgate/toolgate/core/approval"
	"github.com/toolgate/toolgate/core/approval/inbox"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/server/address"
	"github.com/toolgate/toolgate/core/store/secret"
)

// Webhook says where waiting calls are announced. Host is empty if nowhere.
type Webhook struct {
	Host string `json:"host"`
	// Secret signs the notices. It is shown only when the webhook is set.
	Secret string `json:"secret,omitzero"`
}

func (c call) showWebhook(ctx context.Context, _ None) (Webhook, error) {
	hook, err := inbox.Webhook(ctx, c.Vault)
	return Webhook{Host: hook.Host()}, err
}

// NewWebhook replaces the webhook. Without a URL it removes it.
type NewWebhook struct {
	URL          secret.Text `json:"url"`
	AllowPrivate []string    `json:"allow_private"`
}

func (c call) setWebhook(ctx context.Context, p NewWebhook) (Webhook, error) {
	var hook approval.Webhook
	if url := strings.TrimSpace(p.URL.Reveal()); url != "" {
		if _, err := address.NewScope(url, p.AllowPrivate); err != nil {
			return Webhook{}, problem.InField("url", err)
		}
		hook = approval.Webhook{URL: secret.New(url), Secret: c.NewWebhookSecret(), AllowPrivate: p.AllowPrivate}
	}
	if err := c.Inbox.SetWebhook(ctx, hook, c.caller.Name); err != nil {
		return Webhook{}, err
	}
	return Webhook{hook.Host(), hook.Secret.Reveal()}, nil
}

func (c call) testWebhook(ctx context.Context, _ None) (None, error) {
	switch hook, err := c.showWebhook(ctx, None{}); {
	case err != nil:
		return None{}, err
	case hook.Host == "" && len(c.Config.Approvals.NotifyCommand) == 0:
		return None{}, errors.New("there is nowhere to announce: set a webhook, or notify_command under [approvals] in config.toml")
	}
	return None{}, c.Notify(ctx, approval.Notice{Type: approval.Test})
}
