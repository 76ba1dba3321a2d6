package home

import (
	"context"
	"sync"
	"time"

	"github.com/toolgate/toolgate/adapters/crontab"
	"github.com/toolgate/toolgate/adapters/tomlconfig"
	"github.com/toolgate/toolgate/adapters/web"
	"github.com/toolgate/toolgate/core/admin"
	"github.com/toolgate/toolgate/core/approval"
	"github.com/toolgate/toolgate/core/events"
	"github.com/toolgate/toolgate/core/inbox"
	"github.com/toolgate/toolgate/core/launch"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/subscription"
	"github.com/toolgate/toolgate/core/vault"
	"github.com/toolgate/toolgate/core/work"
)

func (h *Home) work() *work.Desk {
	return &work.Desk{
		Vault: h.Vault, Locks: h.Store, Agents: h.Agents, Audit: h.Audit, Settings: h.Config.Autopilot, Now: time.Now,
		Redact: func(ctx context.Context, agent string, e subscription.Event) (subscription.Event, error) {
			return h.Events().ForAgent(ctx, agent, e)
		},
		Launch: h.launchWork, Skill: h.Agents.Skill, Notify: h.notify, Zone: time.LoadLocation, Cron: crontab.Next,
	}
}

// arrived queues an event's work in the transaction that stores the event.
func (h *Home) arrived() func(vault.Tx, subscription.Event, rawjson.Value) error {
	return h.work().Arrived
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

func (h *Home) workParts() admin.WorkParts {
	return admin.WorkParts{Work: sync.OnceValue(h.work), ParseConditions: tomlconfig.ParseConditions, StoredEvents: h.storedEvents}
}

func (h *Home) storedEvents(ctx context.Context, agent string, limit int) (stored []subscription.Event, err error) {
	err = h.Vault.View(ctx, func(tx vault.Tx) (err error) {
		stored, _, err = events.Log(tx, events.Filter{Agent: agent, Limit: limit})
		return err
	})
	return stored, err
}

func (h *Home) mountWork(server *web.Server) error {
	server.Meanwhile(func(ctx context.Context) {
		h.work().Run(ctx, func(err error) { h.Log.Warn().Err(err).Msg("autopilot met a fault, and goes on") })
	})
	return nil
}
