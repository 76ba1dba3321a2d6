package approval

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/retry"
)

// denialPeriod is how long a denial answers repeats of its call. It doubles each time the
// same call is denied again. So a person who said "not yet" can soon be asked again, and
// one who keeps saying no is asked less and less.
var denialPeriod = retry.Backoff{First: time.Minute, Max: time.Hour}

// unreportedTTL is how long a denial or an expiry that the agent has not been told of
// still answers a repeat. After that, the same call opens a new card.
const unreportedTTL = time.Hour

// Limits are an administrator's settings for approvals.
type Limits struct {
	// TTL is how long a card waits for an answer, and an approval for its call.
	TTL time.Duration
	// MaxPending is how many pending cards one agent may have.
	MaxPending int
}

// Question is a call that is waiting for its answer from the ledger.
type Question struct {
	// Card is the card that the call would open, still without id and times.
	Card        Card
	Fingerprint string
	// Joined is the id of the card that the call is waiting on, if any.
	Joined string
}

// NewQuestion returns the question for a call.
func NewQuestion(c Call) Question {
	return Question{Fingerprint: c.Fingerprint(), Card: Card{
		Kind: MCPCall, State: Pending, Agent: c.Server.Agent, Server: c.Server.Name,
		Tool: c.Tool, Effect: c.Effect, Rule: c.Rule, RulesDigest: c.RulesDigest, Arguments: c.arguments(), Note: c.Note,
		Effects: c.Effects, Unrecognised: c.Unrecognised, Hinted: c.Hinted, AskRules: c.AskRules,
		Session: c.Session, Credential: c.Credential, Source: c.Source, Offer: c.Offer,
	}}
}

// Action is what a call does next.
type Action int

// These are the actions. Those from RefuseAndRecord on change the ledger, and take effect only
// once the result of [Ledger.Advance] is saved.
const (
	Refuse          Action = iota
	Wait                   // wait on a pending card
	Pass                   // run under a standing grant
	RefuseAndRecord        // refuse, and record that the agent has been told of the denial or expiry
	Spend                  // run, and use the approval up
	Open                   // open a new card and wait on it
)

// Step is an action, with the card that it concerns and any refusal, worded for the model.
type Step struct {
	Action  Action
	Card    Card
	Refusal error
	// Consent is set if the call may run.
	Consent *Consent
}

// Refusal is the error for a call whose card was denied or has expired.
type Refusal struct {
	Card Card
	err  error
}

func (r *Refusal) Error() string { return r.err.Error() }

// Writes reports whether the step changes the ledger.
func (s Step) Writes() bool { return s.Action >= RefuseAndRecord }

// Next says what the call would do now, and changes nothing.
func (l *Ledger) Next(q Question, limits Limits, now time.Time) Step {
	if q.Joined != "" {
		joined := l.Find(q.Joined)
		if joined == nil {
			return Step{Action: Refuse, Refusal: errors.New("the request for approval was withdrawn, because its agent or server was removed")}
		}
		if joined.Card.State != Used { // If another caller has used the approval, this one asks again.
			return joined.step(now)
		}
		if card := joined.Card; card.AddedRule != "" { // The rule allows this caller's call too.
			return Step{Action: Pass, Consent: &Consent{ID: card.ID, By: card.By, Standing: true}}
		}
	}
	grant := slices.IndexFunc(l.Grants, func(g Grant) bool { return g.covers(q.Card, now) })
	covered := grant >= 0
	// A standing approval overrides an earlier request that expired, but not one that was denied.
	if last := l.latest(q.Fingerprint); last != nil && last.answersRepeats(now) && (!covered || last.Card.At(now).State != Expired) {
		return last.step(now)
	}
	if covered {
		return Step{Action: Pass, Consent: &Consent{ID: l.Grants[grant].ID, By: l.Grants[grant].By, Standing: true}}
	}
	pending := 0
	for i := range l.Entries {
		if l.Entries[i].Card.At(now).State == Pending {
			pending++
		}
	}
	if pending >= limits.MaxPending {
		return Step{Action: Refuse, Refusal: problem.New(problem.Denied, "this call needs a person's approval, but too many of this agent's calls are already pending (%d)", pending).With(
			problem.Do("try again once the user has answered them; the user can list them", problem.ListApprovals, ""))}
	}
	return Step{Action: Open}
}

// Advance carries out the next step. A card that it opens gets the id newID.
func (l *Ledger) Advance(q Question, newID string, limits Limits, now time.Time) Step {
	step := l.Next(q, limits, now)
	switch step.Action {
	case RefuseAndRecord:
		l.Find(step.Card.ID).Told = true
	case Spend:
		l.Find(step.Card.ID).Card.State = Used
	case Open:
		entry := Entry{Card: q.Card, Fingerprint: q.Fingerprint, Size: len(q.Card.Arguments)}
		entry.Card.ID, entry.Card.Created, entry.Card.Expires, entry.Card.Arguments = newID, now, now.Add(limits.TTL), nil
		// A standing approval overrides an earlier request that expired, but not one that was denied.
		if last := l.latest(q.Fingerprint); last != nil && last.Card.State == Denied {
			entry.Denials = last.Denials + 1
		}
		l.Entries, step.Card = append(l.Entries, entry), entry.Card
	}
	return step
}

func (l *Ledger) latest(fingerprint string) *Entry {
	for i := range slices.Backward(l.Entries) {
		if l.Entries[i].Fingerprint == fingerprint {
			return &l.Entries[i]
		}
	}
	return nil
}

// answersRepeats reports whether a repeat of the call gets its answer from this entry.
func (e *Entry) answersRepeats(now time.Time) bool {
	switch card := e.Card.At(now); card.State {
	case Denied:
		since := now.Sub(card.Decided)
		return since < denialPeriod.Delay(e.Denials+1) || !e.Told && since < unreportedTTL
	case Expired:
		return !e.Told && now.Sub(card.Expires) < unreportedTTL
	default:
		return card.IsOpen()
	}
}

func (e *Entry) step(now time.Time) Step {
	step := Step{Action: RefuseAndRecord, Card: e.Card.At(now)}
	if e.Told {
		step.Action = Refuse
	}
	switch card := step.Card; {
	case card.State == Pending:
		step.Action = Wait
	case card.State == Approved:
		step.Action, step.Consent = Spend, &Consent{ID: card.ID, By: card.By}
	case card.State == Denied && card.Reason != "":
		step.Refusal = fmt.Errorf("a person denied this call (approval %s), so it did not run. Do not repeat it unless the user asks you to. Their reason: %s", card.ID, card.Reason)
	case card.State == Denied:
		step.Refusal = fmt.Errorf("a person denied this call (approval %s), so it did not run. Do not repeat it unless the user asks you to", card.ID)
	case card.Withdrawn:
		step.Refusal = fmt.Errorf("the request for approval (%s) was withdrawn, because server %s has since got another address or command, so the call did not run. Tell the user; repeating the call asks again", card.ID, card.Server)
	case card.Decided.IsZero():
		step.Refusal = fmt.Errorf("the request for approval (%s) expired before anyone answered, so the call did not run. Tell the user; repeating the call asks again", card.ID)
	default:
		step.Refusal = fmt.Errorf("the approval (%s) expired before the call was repeated, so the call did not run. Repeating it asks again", card.ID)
	}
	if step.Refusal != nil {
		step.Refusal = &Refusal{step.Card, step.Refusal}
	}
	return step
}
