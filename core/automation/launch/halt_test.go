package launch_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/automation/launch"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/ports"
)

// during has the next run wait for its end, after a change such as another process would make.
func (w *world) during(t *testing.T, change func(vault.Tx) error) {
	w.act = func(ctx context.Context, _ ports.Job) {
		if err := w.launcher.Vault.Update(ctx, change); err != nil {
			t.Error(err)
		}
		<-ctx.Done()
	}
}

func TestAPauseStopsARunAndRefusesTheNext(t *testing.T) {
	scenario(t, func(t *testing.T, w *world) {
		w.during(t, func(tx vault.Tx) error { return vault.PausedAgents.Put(tx, "nova", vault.Pause{}) })
		run, err := w.run(t, launch.Request{})
		same(t, "outcome", launch.Stopped, run.Outcome)
		same(t, "says why", true, err == nil && strings.Contains(run.Reason, "nova is paused"))
		same(t, "in time", true, run.Ended.Sub(run.Started) <= agent.PauseCheckInterval)

		_, err = w.run(t, launch.Request{})
		same(t, "refused as paused", true, errors.Is(err, agent.ErrPaused))
		same(t, "starts", 1, len(w.jobs))
	})
}

func TestARemovedAgentsRunStopsAndLeavesNoRecord(t *testing.T) {
	scenario(t, func(t *testing.T, w *world) {
		w.during(t, func(tx vault.Tx) error { return vault.Remove(tx, server.ID{Agent: "nova"}) })
		run, _ := w.run(t, launch.Request{})
		same(t, "outcome", launch.Stopped, run.Outcome)
		left, err := w.launcher.List(t.Context(), "")
		same(t, "none is left", true, err == nil && len(left) == 0)
	})
}
