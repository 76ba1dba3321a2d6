package inbox_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/toolgate/toolgate/core/approval"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/ports"
)

func TestAnApprovalReachesTheWaiterAndIsAudited(t *testing.T) {
	scenario(t, func(t *testing.T, h *home) {
		const exact = `{ "n": 9007199254740993, "s": "\ud800\u0041" }`
		w := h.start(call(exact))
		card := w.card()
		want := approval.Card{
			ID: card.ID, Kind: approval.MCPCall, State: approval.Pending, Agent: "nova", Server: "files", Tool: "write_file",
			Effect: policy.Modify, Rule: "ask effect modify", Arguments: rawjson.Value(exact), Created: time.Now(), Expires: time.Now().Add(ttl),
		}
		equal(t, want, card)
		equal(t, []approval.Card{want}, h.cards())

		h.decide(card.ID, yes)
		equal(t, []audit.Record{{
			Time: time.Now(), Event: "third_party_tool_approval", Agent: "nova", Server: "files", Tool: "write_file",
			Effect: "modify", Rule: "ask effect modify", Verdict: "approved", By: "ada", Detail: card.ID, Approval: card.ID,
		}}, h.log.Records())
		w.passes()
		h.wantStates(approval.Used)
	})
}

func TestAnAbandonedCallLeavesItsApprovalToOneRepeat(t *testing.T) {
	scenario(t, func(t *testing.T, h *home) {
		w, held := h.start(call(`{"a":1,"b":"x"}`)), errors.New("held long enough")
		id := w.card().ID
		if w.cancel(held); !errors.Is(w.result(), held) {
			t.Fatal("Await did not return the context's cause")
		}
		equal(t, id, h.abandon(call(`{"b":"\u0078", "a":1}`)))
		equal(t, 1, len(h.notices))
		h.decide(id, yes)
		time.Sleep(time.Minute)
		h.wantStates(approval.Approved)

		for _, differ := range []func(*approval.Call){
			func(c *approval.Call) { c.Arguments = rawjson.Value(`{"a":2,"b":"x"}`) },
			func(c *approval.Call) { c.Server.Agent = "other" },
			func(c *approval.Call) { c.Server.Name = "other" },
			func(c *approval.Call) { c.Tool = "other" },
			func(c *approval.Call) { c.Note = "b came from a file" },
		} {
			other := call(`{"a":1,"b":"x"}`)
			if differ(&other); h.abandon(other) == id {
				t.Fatalf("%+v joined another call's card", other)
			}
		}
		h.start(call(`{"a":1,"b":"x"}`)).passes()
		if h.abandon(call(`{"a":1,"b":"x"}`)) == id {
			t.Fatal("a spent card was joined")
		}
	})
}

func TestOfRacingProcessesOneSpendsAndTheRestAskAgainTogether(t *testing.T) {
	scenario(t, func(t *testing.T, h *home) {
		var waiters []*waiter
		for range 8 {
			waiters = append(waiters, h.start(call(`{}`)))
		}
		for round := 1; round <= 3; round++ {
			cards := h.cards()
			equal(t, round, len(cards))
			h.decide(cards[round-1].ID, yes)
			time.Sleep(promptly)
			synctest.Wait()
			passed := 0
			for _, w := range waiters {
				passed += len(w.done)
			}
			equal(t, round, passed)
		}
		h.wantStates(approval.Used, approval.Used, approval.Used, approval.Pending)
	})
}

func TestACallCancelledWhileTheStoreIsBusySpendsNothing(t *testing.T) {
	scenario(t, func(t *testing.T, h *home) {
		w := h.start(call(`{}`))
		h.decide(w.card().ID, yes)
		must(t, h.Store.View(t.Context(), func(ports.Tx) error {
			time.Sleep(promptly)
			w.cancel(errors.New("the client left"))
			return nil
		}))
		w.refused("the client left")
		h.wantStates(approval.Approved)
	})
}

func TestADenialReachesEveryWaiterWithItsReason(t *testing.T) {
	scenario(t, func(_ *testing.T, h *home) {
		first, second := h.start(call(`{}`)), h.start(call(``))
		h.decide(first.card().ID, no)
		first.refused("not on a Friday")
		second.refused("not on a Friday")
		h.wantAudit("denied ada")
	})
}

func TestADenialAnswersRepeatsTwiceAsLongEachTimeUpToAnHour(t *testing.T) {
	scenario(t, func(_ *testing.T, h *home) {
		for _, minutes := range []time.Duration{1, 2, 4, 8, 16, 32, 60, 60} {
			h.decide(h.abandon(call(`{}`)), no)
			time.Sleep(minutes*time.Minute - time.Second)
			h.start(call(`{}`)).refused("denied")
			h.start(call(`{}`)).refused("denied")
			time.Sleep(time.Second)
		}
		h.decide(h.abandon(call(`{}`)), yes)
		h.start(call(`{}`)).passes()
	})
}

func TestWhatHappenedBeforeTheRepeatReachesItOnce(t *testing.T) {
	for name, test := range map[string]struct {
		decision *approval.Decision
		wait     time.Duration
		refusal  string // empty for a new card
	}{
		"denial":                {&no, time.Hour - time.Second, "not on a Friday"},
		"denial, long ago":      {&no, time.Hour, ""},
		"expiry":                {nil, ttl, "expired before anyone answered"},
		"expiry, an hour after": {nil, ttl + time.Hour, ""},
		"lapsed approval":       {&yes, ttl, "expired before the call was repeated"},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(t *testing.T, h *home) {
				id := h.abandon(call(`{}`))
				if test.decision != nil {
					h.decide(id, *test.decision)
				}
				if time.Sleep(test.wait); test.refusal != "" {
					h.start(call(`{}`)).refused(test.refusal)
				}
				if h.abandon(call(`{}`)) == id {
					t.Fatal("the finished card was joined")
				}
			})
		})
	}
}

func TestAnApprovalLastsATTLFromTheDecision(t *testing.T) {
	scenario(t, func(_ *testing.T, h *home) {
		id := h.abandon(call(`{}`))
		time.Sleep(ttl - time.Second)
		h.decide(id, yes)
		time.Sleep(ttl - time.Second)
		h.start(call(`{}`)).passes()
	})
}

func TestAWaitingCallExpires(t *testing.T) {
	scenario(t, func(_ *testing.T, h *home) {
		w := h.start(call(`{}`))
		time.Sleep(ttl)
		w.refused("expired")
		h.wantStates(approval.Expired)
		h.wantAudit("expired")
	})
}

func TestPendingCardsAreCappedPerAgent(t *testing.T) {
	scenario(t, func(_ *testing.T, h *home) {
		h.limits.MaxPending = 2
		first := h.abandon(call(`{"n":1}`))
		h.abandon(call(`{"n":2}`))
		h.start(call(`{"n":3}`)).refused("too many")
		h.abandon(call(`{"n":2}`))
		other := call(`{"n":3}`)
		other.Server.Agent = "other"
		h.abandon(other)
		h.decide(first, no)
		h.abandon(call(`{"n":3}`))
	})
}

func TestArgumentsAreLimitedInSizeButNotInDepth(t *testing.T) {
	scenario(t, func(_ *testing.T, h *home) {
		h.abandon(call(sized(0, approval.MaxArguments)))
		h.start(call(sized(0, approval.MaxArguments+1))).refused("smaller calls")
		h.abandon(call(strings.Repeat("[", rawjson.MaxDepth) + strings.Repeat("]", rawjson.MaxDepth)))
		h.wantStates(approval.Pending, approval.Pending)
	})
}

func sized(n, size int) string {
	head := fmt.Sprintf(`{"%d":"`, n)
	return head + strings.Repeat("x", size-len(head)-len(`"}`)) + `"}`
}

func TestAnUnavailableStoreRefuses(t *testing.T) {
	scenario(t, func(_ *testing.T, h *home) {
		w := h.start(call(`{}`))
		h.Fail(errors.New("disk on fire"))
		w.refused("unavailable: disk on fire")
		h.start(call(`{}`)).refused("unavailable: disk on fire")
	})
}

func TestFiftyWaitersOpenTheStoreOnlyWhenItChanges(t *testing.T) {
	scenario(t, func(t *testing.T, h *home) {
		gateway := h.process()
		var last *waiter
		for n := range 50 {
			last = h.startIn(gateway, call(fmt.Sprintf(`{"n":%d}`, n)))
		}
		time.Sleep(promptly)
		before := h.opens.Load()
		time.Sleep(10 * time.Second)
		equal(t, before, h.opens.Load())

		h.decide(last.card().ID, yes)
		last.passes()
		time.Sleep(promptly)
		equal(t, before+4, h.opens.Load()) // the decision and the spending, each read once
	})
}

func TestNothingAboutACallIsStoredInTheClear(t *testing.T) {
	scenario(t, func(t *testing.T, h *home) {
		id := h.abandon(call(`{"pin":"hunter2"}`))
		var keys []string
		must(t, h.View(t.Context(), func(tx ports.Tx) error {
			for _, table := range []string{"approvals", "approval_arguments"} {
				for key, value := range tx.Scan(table, "") {
					if keys = append(keys, key); strings.Contains(string(value), "hunter2") {
						t.Errorf("%s holds the arguments in the clear", table)
					}
				}
			}
			return nil
		}))
		equal(t, []string{"nova/", id}, keys)
	})
}
