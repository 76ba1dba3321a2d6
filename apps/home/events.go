package home

import (
	"cmp"
	"context"
	"time"

	"github.com/toolgate/toolgate/adapters/runtimes/crontab"
	"github.com/toolgate/toolgate/adapters/web"
	"github.com/toolgate/toolgate/core/automation/autopilot"
	"github.com/toolgate/toolgate/core/automation/events"
	"github.com/toolgate/toolgate/core/automation/launch"
	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/server"
)

// Events returns the home's subscriptions and their events.
func (h *Home) Events() *events.Subscriber {
	settings := h.Config.Events
	settings.PublicBaseURL = cmp.Or(settings.PublicBaseURL, h.Config.Gateway.PublicURL)
	return &events.Subscriber{
		Vault: h.Vault, Locks: h.Store, Audit: h.Audit, Agents: h.Agents, Settings: settings, Now: time.Now,
		Gate: func(id server.ID) (gate.Config, error) { return h.Gate(id, nil) },
	}
}

// mountEvents has a gateway receive events, and work the queue that they fill.
func (h *Home) mountEvents(s *web.Server) {
	queue := h.work()
	gateway := events.NewReceiver(h.Events(), queue.Enqueue, func(err error) { h.Log.Warn().Err(err).Msg("events are held up") })
	s.ReceiveEvents(gateway)
	s.AddWorker(gateway.Run)
	s.AddWorker(func(ctx context.Context) {
		queue.Run(ctx, func(err error) { h.Log.Warn().Err(err).Msg("autopilot met a fault, and goes on") })
	})
}

func (h *Home) work() *autopilot.Dispatcher {
	return &autopilot.Dispatcher{
		Vault: h.Vault, Locks: h.Store, Agents: h.Agents, Audit: h.Audit, Settings: h.Config.Autopilot, Now: time.Now,
		Redact: h.Events().RedactFor, Launch: h.launchWork, Skill: h.Agents.Skill, Notify: h.Notify, Zone: time.LoadLocation, Cron: crontab.Next,
	}
}

func (h *Home) launchWork(ctx context.Context, request launch.Request) (launch.Run, error) {
	return h.Launcher().Run(ctx, request)
}
