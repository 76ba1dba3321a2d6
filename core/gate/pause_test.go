package gate_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/fixtures/fakes/transcript"
)

func setPaused(s *transcript.Session, paused bool) {
	s.Check(s.Vault.Update(s.Context(), func(tx vault.Tx) error {
		if paused {
			return vault.PausedAgents.Put(tx, transcript.ServerID.Agent, vault.Pause{})
		}
		return vault.PausedAgents.Delete(tx, transcript.ServerID.Agent)
	}))
}

func wantRefusals(s *transcript.Session, details ...string) {
	s.Helper()
	var got []string
	for _, record := range s.Audit.Records() {
		if record.Event == audit.ToolRefused {
			got = append(got, record.Detail)
		}
	}
	if !slices.Equal(got, details) {
		s.Errorf("audited refusals %q, want %q", got, details)
	}
}

func TestAPauseStopsACallInFlightAndEndsItsSession(t *testing.T) {
	transcript.Run(t, nil, func(s *transcript.Session) {
		s.OpenLegacy("{}")
		s.Play(`
			C> {"id":1,"method":"tools/call","params":{"name":"put"}}
			S< {"id":1}
			wait 10s`)
		setPaused(s, true)
		s.Play(`
			wait 200ms
			S< {"method":"notifications/cancelled","params":{"requestId":1}}
			C< {"id":1,"error":{"message":"~may have run in part, because agent nova is paused"}}
			C> {"id":2,"method":"tools/call","params":{"name":"read"}}
			C< {"id":2,"error":{"message":"~toolgate agent resume nova"}}
			C> {"id":3,"method":"resources/read","params":{"uri":"file:///a"}}
			C< {"id":3,"error":{"message":"~is paused"}}
			C> {"id":4,"method":"ping"}
			C< {"id":4,"result":{}}`)
		if !s.Connection().Closed {
			s.Error("the server may still be working on the call")
		}
		wantRefusals(s, "1 refused")
	})
}

func TestAPauseStopsACallThatWaitsForApproval(t *testing.T) {
	transcript.Run(t, transcript.ByTool("put", policy.Ask), func(s *transcript.Session) {
		s.OpenLegacy("{}")
		s.Play(`C> {"id":1,"method":"tools/call","params":{"name":"put"}}`)
		setPaused(s, true)
		s.Play(`
			wait 200ms
			C< {"id":1,"error":{"message":"~agent nova is paused"}}`)
	})
}

func TestARemovalStopsACallInFlightButUnreadableSettingsDoNot(t *testing.T) {
	transcript.Run(t, nil, func(s *transcript.Session) {
		s.OpenLegacy("{}")
		s.Play(`
			C> {"id":1,"method":"tools/call","params":{"name":"put"}}
			S< {"id":1}`)
		s.FailAgent(errors.New("line 3: a typo"))
		s.Play(`wait 10s`)
		s.FailAgent(agent.ErrUnknown)
		s.Play(`
			wait 200ms
			S< {"method":"notifications/cancelled"}
			C< {"id":1,"error":{"message":"~the agent was removed"}}`)
	})
}

func TestPastItsLimitAnAgentIsToldWhenToRetryAndTheLogStaysShort(t *testing.T) {
	transcript.Run(t, nil, func(s *transcript.Session) {
		s.EditAgent(func(a *agent.Agent) { a.Limits.PerMinute = 1 })
		s.OpenLegacy("{}")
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
		s.Play(passes + "\nwait 500ms")
		for range 100 {
			s.Play(refused(60))
		}
		s.Play("wait 59s" + refused(1) + "\nwait 1s" + passes + refused(60))
		wantRefusals(s, "1 refused", "101 refused")
	})
}

func TestAClientThatStartsDuringAPauseGoesOnAfterIt(t *testing.T) {
	transcript.Run(t, nil, func(s *transcript.Session) {
		setPaused(s, true)
		s.Play(`
			C> {"id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"early"}}}
			C< {"id":1,"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{"listChanged":true}}}}
			C> {"method":"notifications/initialized"}
			C> {"id":2,"method":"tools/list"}
			C< {"id":2,"error":{"message":"~is paused"}}
			wait 1h`)
		if len(s.Connections) > 0 {
			s.Error("the server was contacted for a paused agent")
		}
		setPaused(s, false)
		s.Play(`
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
	for name, halt := range map[string]func(*transcript.Session){
		"paused": func(s *transcript.Session) { setPaused(s, true) },
		"unshared": func(s *transcript.Session) {
			s.Check(s.Vault.Update(s.Context(), func(tx vault.Tx) error { return vault.Servers.Delete(tx, transcript.ServerID.Key()) }))
		},
	} {
		for kind, message := range map[string]string{
			"update":   `{"method":"notifications/resources/updated","params":{"uri":"a:b"}}`,
			"question": `{"id":7,"method":"sampling/createMessage","params":{}}`,
		} {
			t.Run(name+"/"+kind, func(t *testing.T) {
				transcript.Run(t, nil, func(s *transcript.Session) {
					s.OpenLegacy("{}")
					s.Play("S> " + message + "\nC< " + message)
					halt(s)
					s.Connection().Mux.Dispatch(jsonrpc.Parse([]byte(s.Expand(strings.Replace(message, `"id":7`, `"id":8`, 1)))))
					if toClient, _ := s.Received(); strings.Contains(fmt.Sprint(toClient), "a:b") || strings.Contains(fmt.Sprint(toClient), "sampling") {
						s.Errorf("the client got %s", toClient)
					}
					if !s.Connection().Closed {
						s.Error("the session goes on")
					}
				})
			})
		}
	}
}

func setDisabled(s *transcript.Session, disabled bool) {
	s.Check(s.Vault.Update(s.Context(), func(tx vault.Tx) error {
		record, err := vault.Server(tx, transcript.ServerID)
		return errors.Join(err, vault.Servers.SetDisabled(tx, record, disabled))
	}))
}

func TestDisablingAServerStopsItAndItsCallsAndTellsAnIdleClient(t *testing.T) {
	transcript.Run(t, nil, func(s *transcript.Session) {
		s.Config.WatchInterval = time.Second
		s.OpenLegacy("{}")
		s.Play(`
			C> {"id":1,"method":"tools/call","params":{"name":"put"}}
			S< {"id":1}`)
		setDisabled(s, true)
		s.Play(`
			wait 1s
			S< {"method":"notifications/cancelled","params":{"requestId":1}}
			C< {"id":1,"error":{"message":"~is disabled"}}
			C< {"method":"notifications/tools/list_changed"}
			C> {"id":2,"method":"tools/list"}
			C< {"id":2,"result":{"tools":[]}}
			C> {"id":3,"method":"tools/call","params":{"name":"read"}}
			C< {"id":3,"error":{"message":"~toolgate enable"}}
			C> {"id":4,"method":"resources/read","params":{"uri":"file:///a"}}
			C< {"id":4,"error":{"message":"~is disabled"}}`)
		if !s.Connection().Closed {
			s.Error("the server still runs")
		}
	})
}

func TestAClientThatStartsWhileItsServerIsDisabledGetsItOnceItIsEnabled(t *testing.T) {
	transcript.Run(t, nil, func(s *transcript.Session) {
		s.Config.WatchInterval = time.Second
		setDisabled(s, true)
		s.Play(`
			C> {"id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"early"}}}
			C< {"id":1,"result":{"capabilities":{"tools":{"listChanged":true}}}}
			C> {"method":"notifications/initialized"}
			C> {"id":2,"method":"tools/list"}
			C< {"id":2,"result":{"tools":[]}}
			wait 1m`)
		if len(s.Connections) > 0 {
			s.Error("a disabled server was started")
		}
		setDisabled(s, false)
		s.Play(`
			wait 1s
			C< {"method":"notifications/tools/list_changed"}
			C< {"method":"notifications/prompts/list_changed"}
			C< {"method":"notifications/resources/list_changed"}
			C> {"id":3,"method":"tools/list"}
			S< {"id":"$hello","method":"initialize","params":{"clientInfo":{"name":"early"}}}
			S> {"id":"$hello","result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}}}}
			S< {"method":"notifications/initialized"}
			S< {"id":3}
			S> {"id":3,"result":{"tools":[]}}
			C< {"id":3,"result":{"tools":[]}}`)
	})
}

func TestAModernClientListensToADisabledServerAndHearsWhenItIsEnabled(t *testing.T) {
	transcript.Run(t, nil, func(s *transcript.Session) {
		s.Config.WatchInterval = time.Second
		setDisabled(s, true)
		s.Play(`
			C> {"id":1,"method":"subscriptions/listen","params":{"notifications":{"toolsListChanged":true},` + transcript.Modern + `}}
			C< {"method":"notifications/subscriptions/acknowledged","params":{"notifications":{"toolsListChanged":true}}}
			wait 1m`)
		setDisabled(s, false)
		s.Play(`
			wait 1s
			C< {"method":"notifications/tools/list_changed"}`)
	})
}

func TestAClientExpectsChangesToTheToolsOfAServerThatDeclaresNone(t *testing.T) {
	transcript.Run(t, nil, func(s *transcript.Session) {
		s.Config.WatchInterval = time.Second
		s.Play(`
			C> {"id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18"}}
			S< {"id":1}
			S> {"id":1,"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{},"prompts":{}}}}
			C< {"id":1,"result":{"capabilities":{"tools":{"listChanged":true},"prompts":{"listChanged":"-"}}}}`)
	})
}

func TestAModernClientHearsThatAServerWhichDeclaresNoChangesIsDisabled(t *testing.T) {
	const listen = `C> {"id":1,"method":"subscriptions/listen","params":{"notifications":{"toolsListChanged":true%s},` + transcript.Modern + `}}
		S< {"id":"$hello","method":"server/discover"}
		`
	const modern = `S> {"id":"$hello","result":{"supportedVersions":["` + mcp.ModernVersion + `"],"capabilities":{"tools":{},"prompts":{"listChanged":true}}}}
		`
	for name, opening := range map[string]string{
		"modern": fmt.Sprintf(listen, "") + modern,
		"modern with other changes": fmt.Sprintf(listen, `,"promptsListChanged":true`) + modern + `S< {"id":1,"method":"subscriptions/listen"}
			S> {"method":"notifications/subscriptions/acknowledged","params":{"notifications":{"promptsListChanged":true},"_meta":{"io.modelcontextprotocol/subscriptionId":1}}}
			`,
		"legacy": fmt.Sprintf(listen, "") + `S> {"id":"$hello","error":{"code":-32601,"message":"no"}}
			S< {"id":"$init","method":"initialize"}
			S> {"id":"$init","result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}}}}
			S< {"method":"notifications/initialized"}
			`,
	} {
		t.Run(name, func(t *testing.T) {
			transcript.Run(t, nil, func(s *transcript.Session) {
				s.Config.WatchInterval = time.Second
				s.Play(opening + `C< {"method":"notifications/subscriptions/acknowledged","params":{"notifications":{"toolsListChanged":true}}}`)
				setDisabled(s, true)
				s.Play(`
					wait 1s
					C< {"method":"notifications/tools/list_changed"}`)
			})
		})
	}
}
