package home

import (
	"context"
	"time"

	"github.com/toolgate/toolgate/adapters/crontab"
	"github.com/toolgate/toolgate/core/approval"
	"github.com/toolgate/toolgate/core/inbox"
	"github.com/toolgate/toolgate/core/launch"
	"github.com/toolgate/toolgate/core/work"
)

func (h *Home) work() *work.Dispatcher {
	return &work.Dispatcher{
		Vault: h.Vault, Locks: h.Store, Agents: h.Agents, Audit: h.Audit, Settings: h.Config.Autopilot, Now: time.Now,
		Redact: h.Events().ForAgent, Launch: h.launchWork, Skill: h.Agents.Skill, Notify: h.notify, Zone: time.LoadLocation, Cron: crontab.Next,
	}
}

// launchWork cannot lift the environment's lane any more than `toolgate run` can.
func (h *Home) launchWork(ctx context.Context, request launch.Request) (launch.Run, error) {
	fixed, err := Lane()
	if err != nil {
		return launch.Run{}, err
	}
	request.Lane = max(request.Lane, fixed)
	return h.Launcher().Run(ctx, request)
}

// CanNotify returns [work.ErrNobodyToTell] if notices go nowhere.
func (h *Home) CanNotify(ctx context.Context) error {
	hook, err := inbox.Webhook(ctx, h.Vault)
	if err == nil && hook.URL.IsZero() && len(h.Config.Approvals.NotifyCommand) == 0 {
		return work.ErrNobodyToTell
	}
	return err
}

func (h *Home) notify(ctx context.Context, notice approval.Notice) error {
	if err := h.CanNotify(ctx); err != nil {
		return err
	}
	return h.Announcer.Send(ctx, notice)
}
