package inbox_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate/core/approval"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/ports"
)

var forAnHour = approval.Decision{Approve: true, By: "ada", For: time.Hour}

func TestTheFirstDecisionIsFinal(t *testing.T) {
	scenario(t, func(t *testing.T, h *home) {
		approved, denied, late := h.abandon(call(`{"n":1}`)), h.abandon(call(`{"n":2}`)), h.abandon(call(`{"n":3}`))
		time.Sleep(time.Minute)
		h.decide(approved, yes)
		h.decide(denied, no)
		time.Sleep(ttl - time.Minute)
		for id, d := range map[string]approval.Decision{approved: no, denied: yes, late: yes} {
			if _, err := h.person.Decide(t.Context(), id, d); !errors.Is(err, approval.ErrSettled) {
				t.Errorf("a second decision gave %v", err)
			}
		}
		h.wantStates(approval.Approved, approval.Denied, approval.Expired)
		h.wantAudit("approved ada", "denied ada")
	})
}

func TestNoDecisionWithoutItsAuditRecord(t *testing.T) {
	scenario(t, func(t *testing.T, h *home) {
		id := h.abandon(call(`{}`))
		h.log.Fail(errors.New("log is full"))
		_, err := h.person.Decide(t.Context(), id, yes)
		wantError(t, err, "log is full")
		h.wantStates(approval.Pending)
	})
}

func TestABadDecisionLeavesTheCardPending(t *testing.T) {
	scenario(t, func(t *testing.T, h *home) {
		id := h.abandon(call(`{}`))
		for words, d := range map[string]approval.Decision{
			"who made it":      {Approve: true},
			"shorten it":       {By: "ada", Reason: strings.Repeat("x", 2001)},
			"only an approval": {By: "ada", For: time.Hour},
			"more than 0s":     {Approve: true, By: "ada", For: -time.Hour},
			"at most 720h":     {Approve: true, By: "ada", For: approval.MaxStanding + 1},
		} {
			_, err := h.person.Decide(t.Context(), id, d)
			wantError(t, err, words)
		}
		_, err := h.person.Decide(t.Context(), "nosuchid", yes)
		wantError(t, err, "there is no approval request")
		h.decide(id, approval.Decision{Approve: true, By: "ada", For: approval.MaxStanding, Reason: strings.Repeat("x", 2000)})
	})
}

func TestAStandingGrantAnswersThatRuleForThatToolForThatLong(t *testing.T) {
	scenario(t, func(t *testing.T, h *home) {
		h.decide(h.abandon(call(`{"n":0}`)), no)
		first, second := h.start(call(`{"n":1}`)), h.start(call(`{"n":2}`))
		h.decide(first.card().ID, forAnHour)
		first.passes()
		second.passes()
		h.wantAudit("denied ada", "approved ada", "granted ada", "approved ada")
		h.start(call(`{"n":0}`)).refused("denied")

		for _, differ := range []func(*approval.Call){
			func(c *approval.Call) { c.Server.Agent = "other" },
			func(c *approval.Call) { c.Server.Name = "other" },
			func(c *approval.Call) { c.Tool = "other" },
			func(c *approval.Call) { c.Rule = "other" },
			func(c *approval.Call) { c.Note = "n came from a file" },
		} {
			other := call(`{"n":3}`)
			differ(&other)
			h.abandon(other)
		}
		time.Sleep(time.Hour - time.Second)
		before, _ := h.Revision()
		h.start(call(`{"n":3}`)).passes()
		after, _ := h.Revision()
		equal(t, before, after)
		time.Sleep(time.Second)
		h.abandon(call(`{"n":4}`))
	})
}

func TestACallWithANoteNeitherMakesAGrantNorIsCoveredByOne(t *testing.T) {
	scenario(t, func(t *testing.T, h *home) {
		noted := call(`{"n":1}`)
		noted.Note = "n came from a file"
		_, err := h.person.Decide(t.Context(), h.abandon(noted), forAnHour)
		wantError(t, err, "only once")
		h.decide(h.abandon(call(`{"n":2}`)), forAnHour)
		h.wantStates(approval.Pending, approval.Approved)
	})
}

func TestRevokingAGrantTakesBackWhatItHasNotSpent(t *testing.T) {
	scenario(t, func(t *testing.T, h *home) {
		id := h.abandon(call(`{"n":1}`))
		h.abandon(call(`{"n":2}`))
		h.decide(id, forAnHour)
		h.start(call(`{"n":1}`)).passes()
		grants, err := h.person.Grants(t.Context(), "nova")
		must(t, err)
		equal(t, []approval.Grant{{ID: id, Agent: "nova", Server: "files", Tool: "write_file", Rule: "ask effect modify", By: "ada", Until: time.Now().Add(time.Hour)}}, grants)

		wantError(t, h.person.Revoke(t.Context(), "other", id, "bob"), "no standing approval")
		must(t, h.person.Revoke(t.Context(), "nova", id, "bob"))
		h.wantStates(approval.Used, approval.Expired)
		h.wantAudit("approved ada", "granted ada", "approved ada", "revoked bob", "expired bob")
		h.abandon(call(`{"n":3}`))
		wantError(t, h.person.Revoke(t.Context(), "", id, "bob"), "no standing approval")
	})
}

func TestAwaitDecisionEndsOnADecisionAnExpiryOrItsContext(t *testing.T) {
	scenario(t, func(t *testing.T, h *home) {
		decided, ignored := h.abandon(call(`{"n":1}`)), h.abandon(call(`{"n":2}`))
		start := time.Now()
		time.AfterFunc(time.Minute, func() { h.decide(decided, no) })
		must(t, h.process().AwaitDecision(t.Context(), decided))
		equal(t, time.Minute, time.Since(start).Truncate(promptly))

		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		wantError(t, h.process().AwaitDecision(ctx, ignored), "deadline")
		must(t, h.process().AwaitDecision(t.Context(), ignored))
		equal(t, ttl, time.Since(start).Truncate(promptly))
	})
}

func TestFollowYieldsEachOfAnAgentsPendingCardsOnce(t *testing.T) {
	scenario(t, func(t *testing.T, h *home) {
		other := call(`{"n":0}`)
		other.Server.Agent = "other"
		h.abandon(other)
		h.abandon(call(`{"n":1}`))
		skipped := h.abandon(call(`{"n":2}`))
		time.AfterFunc(time.Second, func() { h.start(call(`{"n":3}`)) })
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		var got []string
		for card, err := range h.process().Follow(ctx, "nova") {
			if err != nil {
				got = append(got, err.Error())
			} else if got = append(got, string(card.Arguments)); len(got) == 1 {
				h.decide(skipped, no)
			}
		}
		equal(t, []string{`{"n":1}`, `{"n":3}`, "context deadline exceeded"}, got)
	})
}

func TestARemovedServersCardsAndGrantsAreDeleted(t *testing.T) {
	for _, id := range []server.ID{{Agent: "nova", Name: "files"}, {Agent: "nova"}} {
		scenario(t, func(t *testing.T, h *home) {
			neighbour, unruly := call(`{}`), call(`{"n":2}`)
			neighbour.Server.Agent, unruly.Rule = "nova2", "another rule"
			kept := h.abandon(neighbour)
			h.decide(h.abandon(call(`{}`)), forAnHour)
			w := h.start(unruly)

			must(t, vault.New(h, &h.keys).Update(t.Context(), func(tx vault.Tx) error { return vault.Remove(tx, id) }))
			w.refused("withdrawn")
			equal(t, []string{kept}, h.storedArguments())
			h.abandon(call(`{}`))
		})
	}
}

func (h *home) storedArguments() (ids []string) {
	must(h.t, h.View(h.t.Context(), func(tx ports.Tx) error {
		for id := range tx.Scan("approval_arguments", "") {
			ids = append(ids, id)
		}
		return nil
	}))
	return ids
}

func TestRetentionIsBoundedByCountSizeAndAge(t *testing.T) {
	for _, test := range []struct{ calls, size, kept int }{{205, 20, 200}, {18, approval.MaxArguments, 16}} {
		scenario(t, func(t *testing.T, h *home) {
			h.limits.TTL = time.Millisecond
			h.decide(h.abandon(call(`{"denied":true}`)), no)
			for n := range test.calls {
				h.abandon(call(sized(n, test.size)))
				time.Sleep(time.Millisecond)
			}
			h.abandon(call(`{}`))
			equal(t, test.kept+2, len(h.storedArguments()))
			h.start(call(`{"denied":true}`)).refused("denied") // the flood has not pushed it out

			time.Sleep(24*time.Hour + time.Second)
			h.wantStates()
			equal(t, []string{h.abandon(call(fmt.Sprint(test.calls)))}, h.storedArguments())
		})
	}
}
