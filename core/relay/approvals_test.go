package relay_test

import (
	"errors"
	"testing"
	"time"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/approval"
	"github.com/toolgate/toolgate/core/approval/inbox"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/server"
)

const shred = `"method":"tools/call","params":{"name":"shred","arguments":{"path":"/a","deep":true}`

var askToDelete = byEffect(policy.Delete, policy.Ask)

// pendingCard returns the one card that is pending.
func (r *rig) pendingCard() approval.Card {
	r.Helper()
	cards, err := r.config.Inbox.(*inbox.Inbox).List(r.Context(), "")
	r.check(err)
	var pending []approval.Card
	for _, card := range cards {
		if card.State == approval.Pending {
			pending = append(pending, card)
		}
	}
	if len(pending) != 1 {
		r.Fatalf("want one pending card among %+v", cards)
	}
	return pending[0]
}

// decide answers that card, and lets pass the time in which a call must hear of it.
func (r *rig) decide(decision approval.Decision) {
	r.Helper()
	decision.By = "ada"
	_, err := r.config.Inbox.Decide(r.Context(), r.pendingCard().ID, decision)
	r.check(err)
	time.Sleep(200 * time.Millisecond)
}

func TestAnAskCallWaitsWhileOthersGoOn(t *testing.T) {
	run(t, askToDelete, func(r *rig) {
		r.openLegacy(`{}`)
		r.play(`
			C> {"id":1,` + shred + `}}
			C> {"id":2,"method":"tools/call","params":{"name":"read"}}
			S< {"id":2}`)
		r.decide(approval.Decision{Approve: true})
		r.play(`
			S< {"id":1,"params":{"arguments":{"path":"/a"}}}
			C> {"id":3,` + shred + `}}`)
		r.decide(approval.Decision{Reason: "not today"})
		r.play(`C< {"id":3,"error":{"code":-32003,"data":{"reason":"~not today"}}}`)
		r.wantAudit(
			"third_party_tool_call read read allow",
			"third_party_tool_call shred delete ask",
			"third_party_tool_refused shred delete ask",
		)
	})
}

func TestF4TheHoldEndsInAPendingResultAndTheRepeatJoins(t *testing.T) {
	run(t, askToDelete, func(r *rig) {
		r.config.Hold = 7 * time.Second
		r.openLegacy(`{}`)
		r.play(`
			C> {"id":1,` + shred + `,"_meta":{"progressToken":"p"}}}
			C< {"method":"notifications/progress","params":{"progressToken":"p","progress":0.001,"message":"~approvals approve"}}
			wait 6999ms
			C< {"params":{"progress":0.002}}`)
		r.play(`
			wait 1ms
			C< {"id":1,"result":{"isError":true,"content":[{"text":"~repeat the same call"}]}}`)
		r.decide(approval.Decision{Approve: true})
		r.play(`
			wait 1m
			C> {"id":2,"method":"tools/call","params":{"name":"shred","arguments":{"path":"/b","deep":true}}}
			C> {"id":3,"method":"tools/call","params":{"name":"shred","arguments":{"deep":true, "path":"\/a"}}}
			S< {"id":3}`)
	})
}

func TestF4AnAbandonedCallNeverRuns(t *testing.T) {
	for name, leaving := range map[string]string{
		"cancelled":    `C> {"method":"notifications/cancelled","params":{"requestId":1}}`,
		"disconnected": "eof\n" + `C< {"id":1,"result":{"isError":true}}`,
	} {
		t.Run(name, func(t *testing.T) {
			run(t, askToDelete, func(r *rig) {
				r.openLegacy(`{}`)
				r.play(`C> {"id":1,` + shred + "}}\n" + leaving)
				r.decide(approval.Decision{Approve: true})
				r.play(`wait 1m`)
			})
		})
	}
}

func TestAnExpiryOrAnUnavailableStoreRefuses(t *testing.T) {
	run(t, askToDelete, func(r *rig) {
		r.config.Hold = time.Hour
		r.openLegacy(`{}`)
		r.play(`
			C> {"id":1,` + shred + `}}
			wait 4m59s`)
		r.play(`
			wait 2s
			C< {"id":1,"error":{"code":-32003,"message":"~expired"}}`)
	})
	run(t, askToDelete, func(r *rig) {
		r.openLegacy(`{}`)
		r.play(`C> {"id":1,` + shred + `}}`)
		r.store.Fail(errors.New("it is on fire"))
		r.play(`
			wait 1s
			C< {"id":1,"error":{"code":-32003}}`)
	})
}

func TestRulesAreCheckedAgainAfterTheWait(t *testing.T) {
	run(t, askToDelete, func(r *rig) {
		r.openLegacy(`{}`)
		r.play(`C> {"id":1,` + shred + `}}`)
		r.editAgent(func(a *agent.Agent) { a.Policy.Rules = byTool("shred", policy.Block) })
		r.decide(approval.Decision{Approve: true})
		r.play(`C< {"id":1,"error":{"data":{"reason":"block tool depot.shred"}}}`)
	})
}

func TestAStandingApprovalAnswersItsOwnRuleAndServerOnly(t *testing.T) {
	var rules []policy.Rule
	for _, folder := range []string{"/tmp", "/tmp/keys", "/etc"} {
		rule := byTool("put", policy.Ask)[0]
		rule.When = policy.Conditions{{Field: "path", Op: policy.Within, Value: rawjson.String(folder)}}
		rules = append(rules, rule)
	}
	put := func(id, path string) string {
		return `C> {"id":` + id + `,"method":"tools/call","params":{"name":"put","arguments":{"path":"` + path + "\"}}}\n"
	}
	run(t, rules, func(r *rig) {
		r.openLegacy(`{}`)
		r.play(put("1", "/tmp/a"))
		r.decide(approval.Decision{Approve: true, For: time.Hour})
		r.play(`S< {"id":1}` + "\n" + put("2", "/etc/passwd") + put("3", "/tmp/keys/a") + put("4", "/tmp/b") + `S< {"id":4}`)

		r.editServer(func(record *server.Record) { record.Updated = time.Now() })
		r.play(put("5", "/tmp/c") + `
			S< {"id":"$hello","method":"initialize"}
			S> {"id":"$hello","result":` + welcome + `}
			S< {"method":"notifications/initialized"}
			S< {"id":"$list"}
			S> {"id":"$list","result":{"tools":` + tools + `}}`)
	})
}

func TestAMultiRoundCallIsApprovedOnce(t *testing.T) {
	run(t, askToDelete, func(r *rig) {
		r.config.AskClient = false
		r.openModern()
		r.play(`C> {"id":1,` + shred + `,` + asking + `}}`)
		r.decide(approval.Decision{Approve: true})
		r.play(`
			S< {"id":1}
			S> {"id":1,"result":{"resultType":"input_required","requestState":"s1"}}
			C< {"id":1,"result":{"requestState":"s1"}}
			C> {"id":2,` + shred + `,"requestState":"s1",` + asking + `}}
			S< {"id":2}
			S> {"id":2,"result":{"resultType":"input_required","requestState":"s2"}}
			C< {"id":2}

			# Not with other arguments, a state of the client's making, or a spent one.
			C> {"id":3,"method":"tools/call","params":{"name":"shred","arguments":{"path":"/"},"requestState":"s2",` + asking + `}}
			C> {"id":4,` + shred + `,"requestState":"made up",` + asking + `}}
			C> {"id":5,` + shred + `,"requestState":"s1",` + asking + `}}
			C> {"id":6,` + shred + `,"requestState":"s2",` + asking + `}}
			S< {"id":6}`)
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
			run(t, askToDelete, func(r *rig) {
				r.openLegacy(`{"elicitation":{}}`)
				r.play(question + rest)
			})
		})
	}
	run(t, askToDelete, func(r *rig) {
		r.openLegacy(`{"elicitation":{}}`)
		r.play(question)
		r.decide(approval.Decision{Approve: true})
		r.play(`
			C< {"method":"notifications/cancelled","params":{"requestId":"$ask"}}
			C> {"id":"$ask","result":{"action":"decline"}}
			S< {"id":1}`)
	})
}

func TestAModernClientsUserIsAskedInARound(t *testing.T) {
	const question = `
		C> {"id":1,` + shred + `,` + asking + `}}
		C< {"id":1,"result":{"resultType":"input_required","requestState":"$state","inputRequests":{"toolgate_approval":{"method":"elicitation/create"}}}}
	`
	accept := func(state string) string {
		return `C> {"id":2,` + shred + `,"requestState":"` + state + `","inputResponses":{"toolgate_approval":{"action":"accept"}},` + asking + "}}\n"
	}
	run(t, askToDelete, func(r *rig) {
		r.openModern()
		r.play(question + accept("$state") + `S< {"id":2,"params":{"requestState":"-","inputResponses":"-"}}`)
	})
	run(t, askToDelete, func(r *rig) {
		r.openModern()
		r.play(question + accept("toolgate-approval-guess") + `C< {"id":2,"result":{"resultType":"input_required"}}`)
	})
	run(t, askToDelete, func(r *rig) {
		r.openModern()
		r.play(question)
		r.decide(approval.Decision{Reason: "I was first"})
		r.play(accept("$state") + `C< {"id":2,"error":{"message":"~I was first"}}`)
	})
}

func TestAnUnattendedClientIsNeverAsked(t *testing.T) {
	run(t, askToDelete, func(r *rig) {
		r.config.AskClient = false
		r.openLegacy(`{"elicitation":{}}`)
		r.play(`
			C> {"id":1,` + shred + `,"inputResponses":{"toolgate_approval":{"action":"accept"}}}}
			wait 50s
			C< {"id":1,"result":{"isError":true}}`)
	})
}
