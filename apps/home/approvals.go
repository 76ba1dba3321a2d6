package home

import (
	"context"
	"net/http"
	"time"

	"github.com/toolgate/toolgate/adapters/notify"
	"github.com/toolgate/toolgate/core/approval"
	"github.com/toolgate/toolgate/core/approval/inbox"
	"github.com/toolgate/toolgate/core/automation/autopilot"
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
	h.Inbox.Stamp = h.Agents.Stamp
}

// CanNotify returns [autopilot.ErrNoNoticeTarget] if notices go nowhere.
func (h *Home) CanNotify(ctx context.Context) error {
	hook, err := inbox.Webhook(ctx, h.Vault)
	if err == nil && hook.URL.IsZero() && len(h.Config.Approvals.NotifyCommand) == 0 {
		return autopilot.ErrNoNoticeTarget
	}
	return err
}

// Notify delivers a notice at once, or returns why it cannot.
func (h *Home) Notify(ctx context.Context, notice approval.Notice) error {
	if err := h.CanNotify(ctx); err != nil {
		return err
	}
	return h.Announcer.Send(ctx, notice)
}
