// Package porttest has the contract suites that every implementation of a port must pass.
package porttest

import (
	"errors"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/ports"
)

// Agents checks the contract of [ports.Agents]. newHome makes an empty home and
// returns a function that opens it, each time as another process would.
func Agents(t *testing.T, newHome func(*testing.T) (open func() ports.Agents)) {
	for name, promise := range map[string]func(*testing.T, func() ports.Agents){
		"a new agent asks before delete, purchase and admin": newAgentAsks,
		"agents are listed in order until removed":           agentsComeAndGo,
		"one of many racing creators wins":                   oneCreatorWins,
		"racing amendments all hold":                         amendmentsAllHold,
		"an invalid name is refused":                         invalidAgentNames,
	} {
		t.Run(name, func(t *testing.T) { promise(t, newHome(t)) })
	}
}

func newAgentAsks(t *testing.T, open func() ports.Agents) {
	created, err := open().Create("nova", "")
	if err != nil || created.Name != "nova" || !filepath.IsAbs(created.Workspace) {
		t.Fatalf("Create = %+v, %v", created, err)
	}
	agents := open()
	got, err := agents.Get("nova")
	if diff := cmp.Diff(created, got); err != nil || diff != "" {
		t.Fatalf("Get: %v (-created +got):\n%s", err, diff)
	}
	if again, _ := agents.Get("nova"); again != got {
		t.Error("unchanged settings came back under another pointer")
	}
	for tool, want := range map[string]policy.Verdict{
		"delete_file": policy.Ask, "create_payment": policy.Ask, "grant_role": policy.Ask, "create_issue": policy.Allow,
	} {
		if d := got.Policy.Decide(policy.Normal, policy.Tool{Server: "s", Name: tool}, nil); d.Verdict != want {
			t.Errorf("%s: %+v, want %s", tool, d, want)
		}
	}
}

func agentsComeAndGo(t *testing.T, open func() ports.Agents) {
	admin, running := open(), open()
	lists := func(want ...string) {
		t.Helper()
		if got, err := running.List(); err != nil || !cmp.Equal(want, got) {
			t.Errorf("List = %q, %v; want %q", got, err, want)
		}
	}
	lists()
	for _, name := range []string{"zed", "abe"} {
		if _, err := running.Get(name); !errors.Is(err, agent.ErrUnknown) {
			t.Errorf("Get before Create: %v", err)
		}
		_, createErr := admin.Create(name, "")
		if _, getErr := running.Get(name); createErr != nil || getErr != nil {
			t.Fatalf("Create: %v; Get: %v", createErr, getErr)
		}
	}
	lists("abe", "zed")
	if err := admin.Remove("abe"); err != nil {
		t.Fatal(err)
	}
	lists("zed")
	if _, err := running.Get("abe"); !errors.Is(err, agent.ErrUnknown) {
		t.Errorf("Get after Remove: %v", err)
	}
	if err := admin.Remove("abe"); !errors.Is(err, agent.ErrUnknown) {
		t.Errorf("second Remove: %v", err)
	}
}

func oneCreatorWins(t *testing.T, open func() ports.Agents) {
	var racers sync.WaitGroup
	var winners atomic.Int32
	for range 8 {
		agents, workspace := open(), t.TempDir()
		racers.Go(func() {
			_, err := agents.Create("nova", workspace)
			won := err == nil
			if won {
				winners.Add(1)
			} else if !errors.Is(err, agent.ErrExists) {
				t.Errorf("Create: %v", err)
			}
			if got, err := agents.Get("nova"); err != nil || (got.Workspace == workspace) != won {
				t.Errorf("Get = %+v, %v for the racer with %s, who won: %t", got, err, workspace, won)
			}
		})
	}
	if racers.Wait(); winners.Load() != 1 {
		t.Errorf("%d winners", winners.Load())
	}
}

func amendmentsAllHold(t *testing.T, open func() ports.Agents) {
	trustOneMore := func(current *agent.Agent) (agent.Amendment, error) {
		next := "server" + strconv.Itoa(len(current.Policy.TrustedReadHintServers))
		return agent.Amendment{Add: agent.Clauses{TrustedServers: []string{next}}}, nil
	}
	if err := open().Amend(t.Context(), "nova", trustOneMore); !errors.Is(err, agent.ErrUnknown) {
		t.Errorf("Amend before Create: %v", err)
	}
	want, err := open().Create("nova", "")
	if err != nil {
		t.Fatal(err)
	}
	var racers sync.WaitGroup
	for range 8 {
		agents := open()
		amendment, _ := trustOneMore(want)
		want = want.Amended(amendment)
		racers.Go(func() {
			if err := agents.Amend(t.Context(), "nova", trustOneMore); err != nil {
				t.Errorf("Amend: %v", err)
			}
		})
	}
	racers.Wait()
	if got, err := open().Get("nova"); err != nil || !cmp.Equal(want, got) {
		t.Errorf("Get = %+v, %v; want %+v", got, err, want)
	}
}

func invalidAgentNames(t *testing.T, open func() ports.Agents) {
	agents := open()
	if _, err := agents.Create("nova", ""); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"", "..", "nova/", "x/../nova", "a__b"} {
		_, getErr := agents.Get(name)
		_, createErr := agents.Create(name, "")
		if removeErr := agents.Remove(name); getErr == nil || createErr == nil || removeErr == nil {
			t.Errorf("%q: Get: %v; Create: %v; Remove: %v", name, getErr, createErr, removeErr)
		}
	}
}
