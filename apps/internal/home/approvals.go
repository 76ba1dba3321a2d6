package home

import (
	"context"
	"net/http"
	"time"

	"github.com/toolgate/toolgate/adapters/notify"
	"github.com/toolgate/toolgate/core/approval"
	"github.com/toolgate/toolgate/core/inbox"
)

func (h *Home) wireApprovals() {
	settings := h.Config.Approvals
	h.Announcer = notify.New(notify.Options{
		Webhook:   func(ctx context.Context) (approval.Webhook, error) { return inbox.Webhook(ctx, h.Vault) },
		Client:    func(hook approval.Webhook) (*http.Client, error) { return h.Client(hook.URL, hook.AllowPrivate) },
		Command:   settings.NotifyCommand,
		Log:       h.Log,
		PublicURL: h.Config.Gateway.PublicURL,
	})
	h.Inbox = inbox.New(h.Vault, h.Audit, h.Announcer, approval.Limits{TTL: settings.TTL, MaxPending: settings.MaxPending}, time.Now)
}
