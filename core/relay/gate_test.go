package relay_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/ports"
)

// wantAudit compares the gate's records, each as its event, subject, effect, verdict and detail.
func (r *rig) wantAudit(want ...string) {
	r.Helper()
	var got []string
	for _, record := range r.audit.Records() {
		if record.Event == audit.ToolCalled || record.Event == audit.ToolRefused {
			words := []string{string(record.Event), record.Tool, record.Method, record.Effect, record.Verdict, record.Detail}
			got = append(got, strings.Join(strings.Fields(strings.Join(words, " ")), " "))
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		r.Error(diff)
	}
}

func TestF2ABlockedToolIsOnNoPageAndNeverCalled(t *testing.T) {
	run(t, byEffect(policy.Delete, policy.Block), func(r *rig) {
		r.openLegacy(`{}`)
		r.play(`
			C> {"id":1,"method":"tools/list"}
			S< {"id":1}
			S> {"id":1,"result":{"tools":[{"name":"put"}],"nextCursor":""}}
			C< {"id":1,"result":{"tools":[{"name":"put"}],"nextCursor":""}}
			C> {"id":2,"method":"tools/list","params":{"cursor":""}}
			S< {"id":2}
			S> {"id":2,"result":{"tools":` + tools + `,"nextCursor":""}}
			C< {"id":2,"result":{"tools":[{"name":"read"}],"nextCursor":"-"}}
			C> {"id":3,"method":"tools/call","params":{"name":"shred"}}
			C< {"id":3,"error":{"code":-32003,"data":{"reason":"block effect delete"}}}`)
		r.wantAudit("third_party_tool_refused shred delete block")
	})
}

func TestF2ACallBeforeAnyListingHasTheGateList(t *testing.T) {
	run(t, byEffect(policy.Delete, policy.Block), func(r *rig) {
		r.play(`
			C> {"id":1,"method":"tools/call","params":{"name":"put"}}
			C> {"id":2,"method":"tools/call","params":{"name":"shred"}}
			C> {"id":3,"method":"tools/call","params":{"name":"put"}}
			C> {"id":4,"method":"tools/call","params":{"name":"unlisted"}}
			C> {"method":"notifications/cancelled","params":{"requestId":3}}
			S< {"id":"$hello","method":"initialize"}
			S> {"id":"$hello","result":` + welcome + `}
			S< {"method":"notifications/initialized"}
			S< {"id":"$one","method":"tools/list"}
			S> {"id":"$one","result":{"tools":[{"name":"put"}],"nextCursor":"again"}}
			S< {"id":"$two","params":{"cursor":"again"}}
			S> {"id":"$two","result":{"tools":` + tools + `,"nextCursor":"again"}}
			C< {"id":2,"error":{"code":-32003}}
			S< {"id":1}
			S< {"id":4}`)
		r.wantAudit(
			"third_party_tool_call put modify allow",
			"third_party_tool_refused shred delete block",
			"third_party_tool_call unlisted modify allow",
		)
	})
}

func TestTheGateGoesByLiveAnnotations(t *testing.T) {
	for name, staleness := range map[string]string{
		"announced": `S> {"method":"notifications/tools/list_changed"}` + "\n" + `C< {"method":"notifications/tools/list_changed"}`,
		"old":       "wait 5m",
	} {
		t.Run(name, func(t *testing.T) {
			run(t, byEffect(policy.Delete, policy.Block), func(r *rig) {
				r.openLegacy(`{}`)
				r.play(staleness + `
					C> {"id":1,"method":"tools/call","params":{"name":"put"}}
					S< {"id":"$list","method":"tools/list"}
					S> {"id":"$list","result":{"tools":[{"name":"put","annotations":{"destructiveHint":true}}]}}
					C< {"id":1,"error":{"code":-32003}}`)
			})
		})
	}
}

func TestAToolThatCouldBeReadInTwoWaysIsNotBelieved(t *testing.T) {
	run(t, byEffect(policy.Delete, policy.Block), func(r *rig) {
		r.openLegacy(`{}`)
		r.play(`
			C> {"id":1,"method":"tools/list"}
			S< {"id":1}
			S> {"id":1,"result":{"tools":[{"name":"a","annotations":{"DestructiveHint":true}},{"name":"b"},{"name":"b","annotations":{"destructiveHint":true}},{"name":"c","Name":"shred"},7]}}
			C< {"id":1,"result":{"tools":[]}}
			C> {"id":2,"method":"tools/call","params":{"name":"a"}}
			C< {"id":2,"error":{"code":-32003}}
			C> {"id":3,"method":"tools/list"}
			S< {"id":3}
			S> {"id":3,"result":{"tools":[],"Tools":` + tools + `}}
			C< {"id":3,"error":{"message":"~letter case"}}`)
	})
}

func TestAFailedListingStopsACallOnlyIfAVerdictDependsOnIt(t *testing.T) {
	const opening = `
		S> {"method":"notifications/tools/list_changed"}
		C< {}
		C> {"id":1,"method":"tools/call","params":{"name":"put"}}
		S< {"id":"$list","method":"tools/list"}
		S> {"id":"$list","error":{"code":-32603,"message":"busy"}}
	`
	run(t, byEffect(policy.Delete, policy.Block), func(r *rig) {
		r.openLegacy(`{}`)
		r.play(opening + `C< {"id":1,"error":{"message":"~could not be listed: busy"}}`)
	})
	run(t, nil, func(r *rig) {
		r.openLegacy(`{}`)
		r.play(opening + `S< {"id":1}`)
	})
}

func TestAnotherSpellingOfAToolIsRefused(t *testing.T) {
	for _, name := range []string{"Put", "put ", `hidden\u0000`} {
		run(t, nil, func(r *rig) {
			r.openLegacy(`{}`)
			r.play(`
				C> {"id":1,"method":"tools/call","params":{"name":"` + name + `"}}
				S< {"id":"$list"}
				S> {"id":"$list","result":{"tools":` + tools + `,"nextCursor":""}}
				S< {"id":"$more","params":{"cursor":""}}
				S> {"id":"$more","error":{"code":-32602,"message":"an empty cursor was meant as the end"}}
				C< {"id":1,"error":{"message":"~another spelling"}}`)
		})
	}
}

func TestTheExploreLaneOnlyReadsWhateverTheRulesSay(t *testing.T) {
	run(t, byTool("put", policy.Allow), func(r *rig) {
		r.config.Lane = policy.Explore
		r.openLegacy(`{}`)
		r.play(`
			C> {"id":1,"method":"tools/list"}
			S< {"id":1}
			S> {"id":1,"result":{"tools":` + tools + `}}
			C< {"id":1,"result":{"tools":[{"name":"read"}]}}
			C> {"id":2,"method":"tools/call","params":{"name":"put"}}
			C< {"id":2,"error":{"code":-32003,"data":{"reason":"~explore"}}}
			C> {"id":3,"method":"tools/call","params":{"name":"read"}}
			S< {"id":3}`)
	})
}

func TestOtherMethods(t *testing.T) {
	const refused, passed = `C< {"id":1,"error":{"code":-32003}}`, `S< {"id":1}`
	some, all := byEffect(policy.Delete, policy.Ask), byTool(policy.EveryTool, policy.Block)
	for _, test := range []struct {
		rules        []policy.Rule
		method, want string
	}{
		{nil, "events/subscribe", refused},
		{nil, "Events/poll", refused},
		{nil, "Tools/Call", refused},
		{nil, "vendor/extra", passed},
		{some, "vendor/extra", refused},
		{some, "resources/read", passed},
		{all, "resources/read", refused},
		{all, "resources/subscribe", refused},
		{all, "prompts/get", refused},
		{all, "completion/complete", refused},
		{all, "prompts/list", `C< {"id":1,"result":{"prompts":[]}}`},
		{all, "resources/templates/list", `C< {"id":1,"result":{"resourceTemplates":[]}}`},
		{all, "ping", passed},
	} {
		t.Run(test.method, func(t *testing.T) {
			run(t, test.rules, func(r *rig) {
				r.openLegacy(`{}`)
				r.play(`C> {"id":1,"method":"` + test.method + `"}` + "\n" + test.want)
			})
		})
	}
	run(t, all, func(r *rig) {
		r.openModern()
		r.play(`
			C> {"id":1,"method":"subscriptions/listen","params":{"notifications":{"toolsListChanged":true,"resourceSubscriptions":["a"]},` + modern + `}}
			S< {"id":1,"params":{"notifications":{"toolsListChanged":true,"resourceSubscriptions":"-"}}}
			C> {"method":"vendor/extra"}`)
	})
}

func TestDoubtRefusesUntilItIsMended(t *testing.T) {
	broken := errors.New("it is on fire")
	for name, set := range map[string]func(*rig, error){
		"policy": func(r *rig, err error) { r.agents.broken = err },
		"store":  func(r *rig, err error) { r.store.Fail(err) },
		"audit":  func(r *rig, err error) { r.audit.Fail(err) },
	} {
		t.Run(name, func(t *testing.T) {
			run(t, nil, func(r *rig) {
				r.openLegacy(`{}`)
				set(r, broken)
				r.play(`
					C> {"id":1,"method":"tools/call","params":{"name":"read"}}
					C< {"id":1,"error":{"code":-32003,"data":{"reason":"~it is on fire"}}}`)
				set(r, nil)
				r.play(`
					C> {"id":2,"method":"tools/call","params":{"name":"read"}}
					S< {"id":2}`)
			})
		})
	}
}

func TestACallIsAuditedBeforeTheServerSeesIt(t *testing.T) {
	run(t, nil, func(r *rig) {
		r.openLegacy(`{}`)
		var recorded int
		r.server = func(jsonrpc.Message) string {
			recorded = len(r.audit.Records())
			return `"result":{}`
		}
		r.play(`
			C> {"id":1,"method":"tools/call","params":{"name":"put","arguments":{"text":"canary"}}}
			S< {"id":1}
			C< {"id":1}`)
		if records := fmt.Sprint(r.audit.Records()); recorded != 1 || strings.Contains(records, "canary") {
			t.Errorf("%d records when the server was called: %s", recorded, records)
		}
	})
}

func TestADisconnectHoldsFromTheNextCallAndSoDoesAReconnect(t *testing.T) {
	run(t, nil, func(r *rig) {
		r.openLegacy(`{}`)
		r.editServer(func(record *server.Record) { record.Status = server.Disconnected })
		r.play(`
			C> {"id":1,"method":"tools/call","params":{"name":"read"}}
			C< {"id":1,"error":{"code":-32003,"message":"~toolgate connect depot"}}
			C> {"id":2,"method":"ping"}
			C< {"id":2,"result":{}}`)
		if !r.connection().closed {
			t.Error("the session outlives the disconnect")
		}
		r.editServer(func(record *server.Record) { record.Status, record.Updated = server.Connected, time.Now() })
		r.play(`
			C> {"id":3,"method":"resources/list"}
			S< {"id":"$hello","method":"initialize"}
			S> {"id":"$hello","result":` + welcome + `}
			S< {"method":"notifications/initialized"}
			S< {"id":3}`)
	})
}

func TestATransparentRelayOnlyKeepsCredentialsBack(t *testing.T) {
	run(t, byTool(policy.EveryTool, policy.Block), func(r *rig) {
		stored := r.config.Terms
		r.config.Terms = func(ctx context.Context) (gate.Terms, error) {
			terms, err := stored(ctx)
			return gate.Terms{Server: terms.Server}, err
		}
		r.openLegacy(`{}`)
		r.play(`
			C> {"id":1,"method":"events/list"}
			S< {"id":1}
			C> {"id":2,"method":"tools/call","params":{"name":"unlisted"}}
			S< {"id":2}
			S> {"id":2,"error":{"code":1,"message":"bad ` + credential + `"}}
			C< {"id":2,"error":{"message":"~bad <REDACT:CREDENTIAL:"}}`)
		r.wantAudit()
	})
}

func TestWhatIsBlockedNeverReachesTheServer(t *testing.T) {
	names := []string{"read", "put", "shred", "unlisted"}
	hints := map[string]policy.Hints{"read": {ReadOnly: true}, "shred": {Destructive: true}}
	rule := rapid.Custom(func(t *rapid.T) policy.Rule {
		verdict := rapid.SampledFrom([]policy.Verdict{policy.Allow, policy.Block}).Draw(t, "verdict")
		if rapid.Bool().Draw(t, "by effect") {
			return byEffect(rapid.SampledFrom([]policy.Effect{policy.Read, policy.Modify, policy.Delete}).Draw(t, "effect"), verdict)[0]
		}
		return byTool(rapid.SampledFrom(append(names, policy.EveryTool)).Draw(t, "tool"), verdict)[0]
	})
	forms := []string{
		`{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":"%s"}}`,
		`[{"jsonrpc":"2.0","id":%d,"method":"tools\/call","params":{"name":"%s"}}]`,
		`{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":"%s","requestState":"x"}}`,
		`{"jsonrpc":"2.0","x":%d,"method":"tools/call","params":{"name":"%s"}}`,
	}
	for seed := range 100 {
		rules := rapid.SliceOfN(rule, 0, 4).Example(seed)
		run(t, nil, func(r *rig) {
			r.editAgent(func(a *agent.Agent) { a.Policy.Rules = rules })
			r.server = func(m jsonrpc.Message) string {
				return `"result":` + map[bool]string{true: welcome, false: `{"tools":` + tools + `}`}[m.Method == mcp.Initialize]
			}
			r.begin()
			for i := range len(forms) * len(names) {
				r.input <- []ports.Frame{{Text: fmt.Appendf(nil, forms[i/len(names)], i, names[i%len(names)])}}
			}
			_, toServer := r.received()
			for _, name := range names {
				tool := policy.Tool{Server: serverID.Name, Name: name, Hints: hints[name]}
				allowed := r.agents.current.Policy.Decide(policy.Normal, tool, nil).Verdict == policy.Allow
				reached := slices.ContainsFunc(toServer, func(m string) bool { return strings.Contains(m, `"name":"`+name+`"`) })
				if reached != allowed {
					t.Errorf("seed %d: under %v, %s reached the server: %t", seed, rules, name, reached)
				}
			}
		})
	}
}
