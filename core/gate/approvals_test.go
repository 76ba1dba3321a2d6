package gate_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/approval"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/fixtures/fakes/transcript"
)

const shred = `"method":"tools/call","params":{"name":"shred","arguments":{"path":"/a","deep":true}`

var askToDelete = transcript.ByEffect(policy.Delete, policy.Ask)

// pendingCard returns the one card that is pending.
func pendingCard(s *transcript.Session) approval.Card {
	s.Helper()
	cards, err := s.Inbox.List(s.Context(), "")
	s.Check(err)
	var pending []approval.Card
	for _, card := range cards {
		if card.State == approval.Pending {
			pending = append(pending, card)
		}
	}
	if len(pending) != 1 {
		s.Fatalf("want one pending card among %+v", cards)
	}
	return pending[0]
}

// decide answers the pending card, and waits until a call must have heard of it.
func decide(s *transcript.Session, decision approval.Decision) {
	s.Helper()
	decision.By = "ada"
	_, err := s.Inbox.Decide(s.Context(), pendingCard(s).ID, decision)
	s.Check(err)
	time.Sleep(200 * time.Millisecond)
}

func TestAnAskCallWaitsWhileOthersGoOn(t *testing.T) {
	transcript.Run(t, askToDelete, func(s *transcript.Session) {
		s.OpenLegacy(`{}`)
		s.Play(`
			C> {"id":1,` + shred + `}}
			C> {"id":2,"method":"tools/call","params":{"name":"read"}}
			S< {"id":2}`)
		decide(s, approval.Decision{Approve: true})
		s.Play(`
			S< {"id":1,"params":{"arguments":{"path":"/a"}}}
			C> {"id":3,` + shred + `}}`)
		decide(s, approval.Decision{Reason: "not today"})
		s.Play(`C< {"id":3,"error":{"code":-32003,"data":{"reason":"~not today"}}}`)
		s.WantAudit(
			"third_party_tool_call read read allow",
			"third_party_tool_call shred delete ask",
			"third_party_tool_refused shred delete ask denied",
		)
	})
}

func TestTheHoldEndsInAPendingResultAndTheRepeatJoins(t *testing.T) {
	transcript.Run(t, askToDelete, func(s *transcript.Session) {
		s.Config.Hold = 7 * time.Second
		s.OpenLegacy(`{}`)
		s.Play(`
			C> {"id":1,` + shred + `,"_meta":{"progressToken":"p"}}}
			C< {"method":"notifications/progress","params":{"progressToken":"p","progress":0.001,"message":"~approvals approve"}}
			wait 6999ms
			C< {"params":{"progress":0.002}}`)
		s.Play(`
			wait 1ms
			C< {"id":1,"result":{"isError":true,"content":[{"text":"~repeat the same call"}]}}`)
		decide(s, approval.Decision{Approve: true})
		s.Play(`
			wait 1m
			C> {"id":2,"method":"tools/call","params":{"name":"shred","arguments":{"path":"/b","deep":true}}}
			C> {"id":3,"method":"tools/call","params":{"name":"shred","arguments":{"deep":true, "path":"\/a"}}}
			S< {"id":3}`)
	})
}

func TestAnAbandonedCallNeverRuns(t *testing.T) {
	for name, leaving := range map[string]string{
		"cancelled":    `C> {"method":"notifications/cancelled","params":{"requestId":1}}`,
		"disconnected": "eof\n" + `C< {"id":1,"result":{"isError":true}}`,
	} {
		t.Run(name, func(t *testing.T) {
			transcript.Run(t, askToDelete, func(s *transcript.Session) {
				s.OpenLegacy(`{}`)
				s.Play(`C> {"id":1,` + shred + "}}\n" + leaving)
				decide(s, approval.Decision{Approve: true})
				s.Play(`wait 1m`)
			})
		})
	}
}

func TestAnExpiryOrAnUnavailableStoreRefuses(t *testing.T) {
	transcript.Run(t, askToDelete, func(s *transcript.Session) {
		s.Config.Hold = time.Hour
		s.OpenLegacy(`{}`)
		s.Play(`
			C> {"id":1,` + shred + `}}
			wait 4m59s`)
		s.Play(`
			wait 2s
			C< {"id":1,"error":{"code":-32003,"message":"~expired"}}`)
	})
	transcript.Run(t, askToDelete, func(s *transcript.Session) {
		s.OpenLegacy(`{}`)
		s.Play(`C> {"id":1,` + shred + `}}`)
		s.Store.Fail(errors.New("it is on fire"))
		s.Play(`
			wait 1s
			C< {"id":1,"error":{"code":-32003}}`)
	})
}

// wantOutcome checks what the first card says of its call.
func wantOutcome(s *transcript.Session, outcome approval.Outcome, words string) {
	s.Helper()
	cards, err := s.Inbox.List(s.Context(), "")
	s.Check(err)
	text := cards[0].DescribeCall()
	if cards[0].Outcome != outcome || !strings.Contains(text, words) || strings.Contains(text, "went through") != (outcome == approval.Succeeded) {
		s.Errorf("got %q, %q; want %q, %q", cards[0].Outcome, text, outcome, words)
	}
}

func TestACardSaysWhatBecameOfItsCall(t *testing.T) {
	const answered = "\n" + `C< {"id":1}`
	for name, c := range map[string]struct {
		end     string
		outcome approval.Outcome
		words   string
	}{
		"a result":        {`S> {"id":1,"result":{"content":[]}}` + answered, approval.Succeeded, "went through"},
		"an error result": {`S> {"id":1,"result":{"isError":true}}` + answered, approval.Failed, "answered with an error"},
		"an error":        {`S> {"id":1,"error":{"code":-32003,"message":"no"}}` + answered, approval.Failed, "answered with an error"},
		"a task":          {`S> {"id":1,"result":{"task":{"taskId":"t"}}}` + answered, approval.TaskStarted, "as a task"},
		"a crash":         {"crash" + answered, approval.Unanswered, "may or may not have run"},
		"no answer yet":   {"wait 1m", "", "still running"},
		"a cancellation": {
			`C> {"method":"notifications/cancelled","params":{"requestId":1}}` + "\n" + `S< {"method":"notifications/cancelled"}`,
			approval.Cancelled, "may have run in part",
		},
	} {
		t.Run(name, func(t *testing.T) {
			transcript.Run(t, askToDelete, func(s *transcript.Session) {
				s.OpenLegacy(`{}`)
				s.Play(`C> {"id":1,` + shred + `}}`)
				decide(s, approval.Decision{Approve: true})
				s.Play(`S< {"id":1}` + "\n" + c.end)
				wantOutcome(s, c.outcome, c.words)
			})
		})
	}
}

func TestACallsAuditRecordNamesItsRequestAndWhoDecided(t *testing.T) {
	transcript.Run(t, askToDelete, func(s *transcript.Session) {
		s.OpenLegacy(`{}`)
		s.Play(`C> {"id":1,"method":"tools/call","params":{"name":"shred"}}`)
		denied := pendingCard(s).ID
		decide(s, approval.Decision{})
		s.Play(`
			C< {"id":1}
			C> {"id":2,"method":"tools/call","params":{"name":"shred"}}
			C< {"id":2}
			C> {"id":3,` + shred + `}}`)
		approved := pendingCard(s).ID
		decide(s, approval.Decision{Approve: true, For: time.Hour})
		s.Play(`
			S< {"id":3}
			C> {"id":4,` + shred + `}}
			S< {"id":4}
			S> {"id":4,"result":{}}
			C< {"id":4}`)
		var got []string
		for _, r := range s.Audit.Records() {
			if r.Event == audit.ToolCalled || r.Event == audit.ToolRefused {
				got = append(got, r.Approval+" "+r.Approver+" "+r.Detail)
			}
		}
		if diff := cmp.Diff([]string{denied + " ada denied", denied + " ada denied", approved + " ada ", approved + " ada standing"}, got); diff != "" {
			s.Error(diff)
		}
		if card, err := s.Inbox.Card(s.Context(), approved); err != nil || card.Outcome != "" {
			s.Errorf("the card took the outcome of a later call under its standing approval: %+v, %v", card, err)
		}
	})
}

func TestRulesAreCheckedAgainAfterTheWait(t *testing.T) {
	transcript.Run(t, askToDelete, func(s *transcript.Session) {
		s.OpenLegacy(`{}`)
		s.Play(`C> {"id":1,` + shred + `}}`)
		s.EditAgent(func(a *agent.Agent) { a.Policy.Rules = transcript.ByTool("shred", policy.Block) })
		decide(s, approval.Decision{Approve: true})
		s.Play(`C< {"id":1,"error":{"data":{"reason":"block tool depot.shred"}}}`)
		wantOutcome(s, approval.NotSent, "refused: block tool depot.shred")
	})
}

func TestAStandingApprovalAnswersItsOwnRuleAndServerOnly(t *testing.T) {
	var rules []policy.Rule
	for _, folder := range []string{"/tmp", "/tmp/keys", "/etc"} {
		rule := transcript.ByTool("put", policy.Ask)[0]
		rule.When = policy.Conditions{{Field: "path", Op: policy.Within, Value: rawjson.String(folder)}}
		rules = append(rules, rule)
	}
	put := func(id, path string) string {
		return `C> {"id":` + id + `,"method":"tools/call","params":{"name":"put","arguments":{"path":"` + path + "\"}}}\n"
	}
	transcript.Run(t, rules, func(s *transcript.Session) {
		s.OpenLegacy(`{}`)
		s.Play(put("1", "/tmp/a"))
		decide(s, approval.Decision{Approve: true, For: time.Hour})
		s.Play(`S< {"id":1}` + "\n" + put("2", "/etc/passwd") + put("3", "/tmp/keys/a") + put("4", "/tmp/b") + `S< {"id":4}`)

		s.EditServer(func(record *server.Record) { record.Updated = time.Now() })
		s.Play(put("5", "/tmp/c") + `
			S< {"id":"$hello","method":"initialize"}
			S> {"id":"$hello","result":` + transcript.Initialized + `}
			S< {"method":"notifications/initialized"}
			S< {"id":"$list"}
			S> {"id":"$list","result":{"tools":` + transcript.Tools + `}}`)
	})
}

func TestAMultiRoundCallIsApprovedOnce(t *testing.T) {
	transcript.Run(t, askToDelete, func(s *transcript.Session) {
		s.Config.AskClient = false
		s.OpenModern()
		s.Play(`C> {"id":1,` + shred + `,` + transcript.Asking + `}}`)
		decide(s, approval.Decision{Approve: true})
		s.Play(`
			S< {"id":1}
			S> {"id":1,"result":{"resultType":"input_required","requestState":"s1"}}
			C< {"id":1,"result":{"requestState":"s1"}}
			C> {"id":2,` + shred + `,"requestState":"s1",` + transcript.Asking + `}}
			S< {"id":2}
			S> {"id":2,"result":{"resultType":"input_required","requestState":"s2"}}
			C< {"id":2}`)
		wantOutcome(s, approval.NeedsInput, "has not finished")
		s.Play(`
			# Not with other arguments, a state of the client's making, or a spent one.
			C> {"id":3,"method":"tools/call","params":{"name":"shred","arguments":{"path":"/"},"requestState":"s2",` + transcript.Asking + `}}
			C> {"id":4,` + shred + `,"requestState":"made up",` + transcript.Asking + `}}
			C> {"id":5,` + shred + `,"requestState":"s1",` + transcript.Asking + `}}
			C> {"id":6,` + shred + `,"requestState":"s2",` + transcript.Asking + `}}
			S< {"id":6}
			S> {"id":6,"result":{"resultType":"complete"}}
			C< {"id":6}`)
		wantOutcome(s, approval.Succeeded, "went through")
	})
}

func TestALegacyClientsUserIsAskedToo(t *testing.T) {
	const question = `
		C> {"id":1,` + shred + `}}
		C< {"id":"$ask","method":"elicitation/create","params":{"message":"~{\"path\":\"/a\""}}
	`
	for name, rest := range map[string]string{
		"accept": `C> {"id":"$ask","result":{"action":"accept","content":{"approve":true}}}
			wait 200ms
			S< {"id":1}`,
		"untick": `C> {"id":"$ask","result":{"action":"accept","content":{"approve":false,"reason":"too deep"}}}
			wait 200ms
			C< {"id":1,"error":{"message":"~too deep"}}`,
		"decline": `C> {"id":"$ask","result":{"action":"decline"}}
			wait 200ms
			C< {"id":1,"error":{"code":-32003}}`,
		"dismiss": `C> {"id":"$ask","result":{"action":"cancel"}}
			wait 50s
			C< {"id":1,"result":{"isError":true}}`,
		"slow": `wait 50s
			C< {"id":1,"result":{"isError":true}}
			C> {"id":2,` + shred + `}}
			C> {"id":"$ask","result":{"action":"accept"}}
			wait 200ms
			S< {"id":2}`,
	} {
		t.Run(name, func(t *testing.T) {
			transcript.Run(t, askToDelete, func(s *transcript.Session) {
				s.OpenLegacy(`{"elicitation":{}}`)
				s.Play(question + rest)
			})
		})
	}
	transcript.Run(t, askToDelete, func(s *transcript.Session) {
		s.OpenLegacy(`{"elicitation":{}}`)
		s.Play(question)
		decide(s, approval.Decision{Approve: true})
		s.Play(`
			C< {"method":"notifications/cancelled","params":{"requestId":"$ask"}}
			C> {"id":"$ask","result":{"action":"decline"}}
			S< {"id":1}`)
	})
}

func TestAModernClientsUserIsAskedInARound(t *testing.T) {
	const question = `
		C> {"id":1,` + shred + `,` + transcript.Asking + `}}
		C< {"id":1,"result":{"resultType":"input_required","requestState":"$state","inputRequests":{"toolgate_approval":{"method":"elicitation/create"}}}}
	`
	accept := func(state string) string {
		return `C> {"id":2,` + shred + `,"requestState":"` + state + `","inputResponses":{"toolgate_approval":{"action":"accept"}},` + transcript.Asking + "}}\n"
	}
	transcript.Run(t, askToDelete, func(s *transcript.Session) {
		s.OpenModern()
		s.Play(question + accept("$state") + `S< {"id":2,"params":{"requestState":"-","inputResponses":"-"}}`)
	})
	transcript.Run(t, askToDelete, func(s *transcript.Session) {
		s.OpenModern()
		s.Play(question + accept("toolgate-approval-guess") + `C< {"id":2,"result":{"resultType":"input_required"}}`)
	})
	transcript.Run(t, askToDelete, func(s *transcript.Session) {
		s.OpenModern()
		s.Play(question)
		decide(s, approval.Decision{Reason: "I was first"})
		s.Play(accept("$state") + `C< {"id":2,"error":{"message":"~I was first"}}`)
	})
}

func TestAnUnattendedClientIsNeverAsked(t *testing.T) {
	transcript.Run(t, askToDelete, func(s *transcript.Session) {
		s.Config.AskClient = false
		s.OpenLegacy(`{"elicitation":{}}`)
		s.Play(`
			C> {"id":1,` + shred + `,"inputResponses":{"toolgate_approval":{"action":"accept"}}}}
			wait 50s
			C< {"id":1,"result":{"isError":true}}`)
	})
}

func TestADialogShows8KiBOfArguments(t *testing.T) {
	for size, want := range map[int]string{8 << 10: `x\"}`, 8<<10 + 1: "CUT SHORT: 1 more bytes"} {
		transcript.Run(t, transcript.ByEffect(policy.Delete, policy.Ask), func(s *transcript.Session) {
			s.OpenLegacy(`{"elicitation":{}}`)
			s.Server = func(jsonrpc.Message) string { return `"result":{"tools":` + transcript.Tools + `}` }
			s.Play(`
				C> {"id":1,"method":"tools/call","params":{"name":"shred","arguments":{"a":"` + strings.Repeat("x", size-len(`{"a":""}`)) + `"}}}
				C< {"method":"elicitation/create","params":{"message":"~` + want + `"}}`)
		})
	}
}
