package gate_test

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/approval"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/fixtures/fakes/transcript"
)

func shredAt(id int, path, more string) string {
	return fmt.Sprintf(`C> {"id":%d,"method":"tools/call","params":{"name":"shred","arguments":{"path":%q}%s}}`+"\n", id, path, more)
}

// answerInClient makes the first call, for /a, and answers its question. It returns what
// each further call must carry.
func answerInClient(s *transcript.Session, modern bool, choice, then string) (meta string) {
	s.Helper()
	const form = `"requestedSchema":{"properties":{"answer":{"default":"once","enum":["once","session","always","always:path","no"]}}}`
	const question = `"method":"elicitation/create","params":{"message":"~Toolgate: Agent nova wants to delete or overwrite \"/a\" with",` + form + `}`
	answer := `{"action":"accept","content":{"answer":"` + choice + `"}}`
	s.Principal.Session = "one"
	if !modern {
		s.OpenLegacy(`{"elicitation":{}}`)
		s.Play(shredAt(1, "/a", "") + `C< {"id":"$ask",` + question + "}\n" + `C> {"id":"$ask","result":` + answer + "}\nwait 200ms\n" + then)
		return ""
	}
	meta = "," + transcript.Asking
	s.OpenModern()
	s.Play(shredAt(9, "/a", meta) + `C< {"id":9,"result":{"requestState":"$state","inputRequests":{"toolgate_approval":{` + question + "}}}}\n" +
		shredAt(1, "/a", `,"requestState":"$state","inputResponses":{"toolgate_approval":`+answer+"}"+meta) + then)
	return meta
}

func TestEachAnswerInTheClientLastsAsLongAsItSays(t *testing.T) {
	for choice, c := range map[string]struct {
		same, other bool // say whether a later call for /a, and one for /b, runs unasked
		rule        string
	}{
		"once":        {},
		"session":     {same: true, other: true},
		"always":      {same: true, other: true, rule: "allow tool depot.shred when * off"},
		"always:path": {same: true, rule: "allow tool depot.shred when * keys and * off and path eq"},
	} {
		for _, modern := range []bool{false, true} {
			t.Run(fmt.Sprint(choice, " modern=", modern), func(t *testing.T) {
				transcript.Run(t, askToDelete, func(s *transcript.Session) {
					meta := answerInClient(s, modern, choice, `S< {"id":1}`)
					for i, runs := range []bool{c.same, c.other} {
						next := `C< {}`
						if runs {
							next = fmt.Sprintf(`S< {"id":%d}`, i+2)
						}
						s.Play(shredAt(i+2, []string{"/a", "/b"}[i], meta) + next)
					}
					if got := fmt.Sprint(s.Agent().Policy.Rules[1:]); got != "["+c.rule+"]" {
						t.Errorf("the added rules are %s", got)
					}
				})
			})
		}
	}
}

func TestNoRefusesAndAnUnknownAnswerDecidesNothing(t *testing.T) {
	transcript.Run(t, askToDelete, func(s *transcript.Session) {
		answerInClient(s, false, "no", `C< {"id":1,"error":{"message":"~denied"}}`)
	})
	transcript.Run(t, askToDelete, func(s *transcript.Session) {
		answerInClient(s, false, "never", "")
		pendingCard(s)
	})
}

func TestAnAlwaysThatFailsInTheClientApprovesOnceAndSaysSo(t *testing.T) {
	transcript.Run(t, askToDelete, func(s *transcript.Session) {
		s.FailAmend(errors.New("the disk is full"))
		answerInClient(s, false, "always", `S< {"id":1}`)
		s.Play(shredAt(2, "/a", "") + `C< {"params":{"message":"~approved once instead. The failure was: no rule was added"}}`)
		var got []string
		for _, r := range s.Audit.Records() {
			if r.Rule == "allow tool depot.shred when * off" {
				got = append(got, r.Detail)
			}
		}
		if diff := cmp.Diff([]string{"added", "not_added"}, got); diff != "" {
			t.Error(diff)
		}
	})
}

func TestAlwaysLetsTheCallsThatItCoversRunOnceEach(t *testing.T) {
	transcript.Run(t, askToDelete, func(s *transcript.Session) {
		s.OpenLegacy(`{}`)
		s.Play(shredAt(1, "/a", "") + shredAt(2, "/a", ""))
		first := pendingCard(s)
		s.Play(shredAt(3, "/b", "") + `C> {"id":4,` + strings.Replace(shred, "true", "false", 1) + `}}`)
		_, err := s.Inbox.Decide(s.Context(), first.ID, approval.Decision{Approve: true, By: "ada", Always: true, Only: []string{"path"}})
		s.Check(err)
		time.Sleep(time.Second)
		s.Play(strings.Repeat(`S< {"params":{"arguments":{"path":"/a"}}}`+"\n", 3))
		if left := pendingCard(s); !left.Arguments.Get("path").Is("/b") {
			t.Errorf("the pending card is %+v", left)
		}
	})
}

func TestNoSecretIsOfferedForARule(t *testing.T) {
	token := "ghp_" + strings.Repeat("aB3xK9", 6)
	for _, value := range []string{token, "x " + transcript.Credential, "$placeholder", "ticket-42"} {
		transcript.Run(t, askToDelete, func(s *transcript.Session) {
			s.EditAgent(func(a *agent.Agent) {
				a.Redaction = agent.Redaction{
					Patterns:     []agent.Pattern{{Name: "ticket", Regexp: regexp.MustCompile(`ticket-\d+`)}},
					RestoreTools: []policy.Selector{{Server: "depot", Tool: "shred"}},
				}
			})
			s.OpenLegacy(`{}`)
			s.Play(`
				C> {"id":1,"method":"tools/call","params":{"name":"read"}}
				S< {"id":1}
				S> {"id":1,"result":{"content":[{"type":"text","text":"ticket-7"}]}}
				C< {"id":1,"result":{"content":[{"text":"$placeholder"},{}]}}
			` + shredAt(2, value, ""))
			if card := pendingCard(s); len(card.Always) != 1 || card.Always[0].Fields != nil {
				t.Errorf("%s: got %+v", card.Arguments, card.Offer)
			}
		})
	}
}

func TestAQuestionThatAResultCausedIsAnsweredOnlyForItsSession(t *testing.T) {
	after := policy.Rule{Effect: policy.Delete, After: []policy.Selector{{Server: "depot", Tool: "read"}}, Verdict: policy.Ask}
	transcript.Run(t, []policy.Rule{askToDelete[0], after}, func(s *transcript.Session) {
		s.Principal.Session = "one"
		s.OpenLegacy(`{}`)
		s.Play(shredAt(1, "/a", ""))
		forSession := approval.Decision{Approve: true, By: "ada", Session: pendingCard(s).Session}
		decide(s, forSession)
		s.Play(`
			S< {"id":1}
			C> {"id":2,"method":"tools/call","params":{"name":"read"}}
			S< {"id":2}
			S> {"id":2,"result":{"content":[]}}
			C< {"id":2}
		` + shredAt(3, "/a", ""))
		card := pendingCard(s)
		if !strings.Contains(card.DescribeSource(), "depot.read") || card.Always != nil || card.OffersSpan() {
			t.Errorf("got %+v", card)
		}
		for _, d := range []approval.Decision{{Approve: true, By: "ada", Always: true}, {Approve: true, By: "ada", For: time.Hour}} {
			if _, err := s.Inbox.Decide(s.Context(), card.ID, d); err == nil {
				t.Errorf("%+v was taken", d)
			}
		}
		decide(s, forSession)
		s.Play(`S< {"id":3}` + "\n" + shredAt(4, "/b", "") + `S< {"id":4}`)
	})
}
