package relay_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/core/store/vault"
)

func (r *rig) setPaused(paused bool) {
	r.check(r.vault.Update(r.Context(), func(tx vault.Tx) error {
		if paused {
			return vault.PausedAgents.Put(tx, serverID.Agent, vault.Pause{})
		}
		return vault.PausedAgents.Delete(tx, serverID.Agent)
	}))
}

func (r *rig) wantRefusals(details ...string) {
	r.Helper()
	var got []string
	for _, record := range r.audit.Records() {
		if record.Event == audit.ToolRefused {
			got = append(got, record.Detail)
		}
	}
	if !slices.Equal(got, details) {
		r.Errorf("audited refusals %q, want %q", got, details)
	}
}

func TestAPauseStopsACallInFlightAndEndsItsSession(t *testing.T) {
	run(t, nil, func(r *rig) {
		r.openLegacy("{}")
		r.play(`
			C> {"id":1,"method":"tools/call","params":{"name":"put"}}
			S< {"id":1}
			wait 10s`)
		r.setPaused(true)
		r.play(`
			wait 200ms
			S< {"method":"notifications/cancelled","params":{"requestId":1}}
			C< {"id":1,"error":{"message":"~may have run in part, because agent nova is paused"}}
			C> {"id":2,"method":"tools/call","params":{"name":"read"}}
			C< {"id":2,"error":{"message":"~toolgate agent resume nova"}}
			C> {"id":3,"method":"resources/read","params":{"uri":"file:///a"}}
			C< {"id":3,"error":{"message":"~is paused"}}
			C> {"id":4,"method":"ping"}
			C< {"id":4,"result":{}}`)
		if !r.connection().closed {
			r.Error("the server may still be working on the call")
		}
		r.wantRefusals("1 refused")
	})
}

func TestAPauseStopsACallThatWaitsForApproval(t *testing.T) {
	run(t, byTool("put", policy.Ask), func(r *rig) {
		r.openLegacy("{}")
		r.play(`C> {"id":1,"method":"tools/call","params":{"name":"put"}}`)
		r.setPaused(true)
		r.play(`
			wait 200ms
			C< {"id":1,"error":{"message":"~agent nova is paused"}}`)
	})
}

func TestARemovalStopsACallInFlightButUnreadableSettingsDoNot(t *testing.T) {
	run(t, nil, func(r *rig) {
		breakAgent := func(err error) {
			r.agents.mu.Lock()
			defer r.agents.mu.Unlock()
			r.agents.broken = err
		}
		r.openLegacy("{}")
		r.play(`
			C> {"id":1,"method":"tools/call","params":{"name":"put"}}
			S< {"id":1}`)
		breakAgent(errors.New("line 3: a typo"))
		r.play(`wait 10s`)
		breakAgent(agent.ErrUnknown)
		r.play(`
			wait 200ms
			S< {"method":"notifications/cancelled"}
			C< {"id":1,"error":{"message":"~the agent was removed"}}`)
	})
}

func TestPastItsLimitAnAgentIsToldWhenToRetryAndTheLogStaysShort(t *testing.T) {
	run(t, nil, func(r *rig) {
		r.editAgent(func(a *agent.Agent) { a.Limits.PerMinute = 1 })
		r.openLegacy("{}")
		passes := `
			C> {"id":1,"method":"tools/call","params":{"name":"put"}}
			S< {"id":1}
			S> {"id":1,"result":{}}
			C< {"id":1,"result":{}}`
		refused := func(seconds int) string {
			return fmt.Sprintf(`
				C> {"id":2,"method":"prompts/get","params":{"name":"p"}}
				C< {"id":2,"error":{"message":"~retry in %d s","data":{"retryAfterSeconds":%[1]d}}}`, seconds)
		}
		r.play(passes + "\nwait 500ms")
		for range 100 {
			r.play(refused(60))
		}
		r.play("wait 59s" + refused(1) + "\nwait 1s" + passes + refused(60))
		r.wantRefusals("1 refused", "101 refused")
	})
}

func TestAClientThatStartsDuringAPauseGoesOnAfterIt(t *testing.T) {
	run(t, nil, func(r *rig) {
		r.setPaused(true)
		r.play(`
			C> {"id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"early"}}}
			C< {"id":1,"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{"listChanged":true}}}}
			C> {"method":"notifications/initialized"}
			C> {"id":2,"method":"tools/list"}
			C< {"id":2,"error":{"message":"~is paused"}}
			wait 1h`)
		if len(r.connections) > 0 {
			r.Error("the server was contacted for a paused agent")
		}
		r.setPaused(false)
		r.play(`
			wait 200ms
			C< {"method":"notifications/tools/list_changed"}
			C< {"method":"notifications/prompts/list_changed"}
			C< {"method":"notifications/resources/list_changed"}
			C> {"id":3,"method":"tools/list"}
			S< {"id":"$hello","method":"initialize","params":{"protocolVersion":"2025-06-18","clientInfo":{"name":"early"}}}
			S> {"id":"$hello","result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}}}}
			S< {"method":"notifications/initialized"}
			S< {"id":3}
			S> {"id":3,"result":{"tools":[]}}
			C< {"id":3,"result":{"tools":[]}}`)
	})
}

func TestAnAgentThatIsPausedOrHasLostTheServerHearsNothingFromIt(t *testing.T) {
	for name, halt := range map[string]func(*rig){
		"paused": func(r *rig) { r.setPaused(true) },
		"unshared": func(r *rig) {
			r.check(r.vault.Update(r.Context(), func(tx vault.Tx) error { return vault.Servers.Delete(tx, serverID.Key()) }))
		},
	} {
		for kind, message := range map[string]string{
			"update":   `{"method":"notifications/resources/updated","params":{"uri":"a:b"}}`,
			"question": `{"id":7,"method":"sampling/createMessage","params":{}}`,
		} {
			t.Run(name+"/"+kind, func(t *testing.T) {
				run(t, nil, func(r *rig) {
					r.openLegacy("{}")
					r.play("S> " + message + "\nC< " + message)
					halt(r)
					r.connection().mux.Dispatch(jsonrpc.Parse([]byte(r.expand(strings.Replace(message, `"id":7`, `"id":8`, 1)))))
					if toClient, _ := r.received(); strings.Contains(fmt.Sprint(toClient), "a:b") || strings.Contains(fmt.Sprint(toClient), "sampling") {
						r.Errorf("the client got %s", toClient)
					}
					if !r.connection().closed {
						r.Error("the session goes on")
					}
				})
			})
		}
	}
}
