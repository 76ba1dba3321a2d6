package approval

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

const (
	// A denial answers repeats for firstQuiet, and for twice as long each time
	// the same call is denied again. So a person who said "not yet" can soon be
	// asked again, and one who keeps saying no is asked less and less.
	firstQuiet, longestQuiet = time.Minute, time.Hour
	// newsLasts is how long a denial or an expiry waits for a repeat to hear of
	// it. Later, the same call is a new question.
	newsLasts = time.Hour
)

// Limits are an administrator's settings.
type Limits struct {
	// TTL is how long a card waits for an answer, and an approval for its call.
	TTL time.Duration
	// MaxPending is how many pending cards one agent may have.
	MaxPending int
}

// Question is a call on its way through the ledger.
type Question struct {
	// Card is the card that the call would open, still without id and times.
	Card        Card
	Fingerprint string
	// Joined is the id of the card that the call is waiting on, if any.
	Joined string
}

// NewQuestion starts a call on its way.
func NewQuestion(c Call) Question {
	return Question{Fingerprint: c.Fingerprint(), Card: Card{
		Kind: MCPCall, State: Pending, Agent: c.Server.Agent, Server: c.Server.Name,
		Tool: c.Tool, Effect: c.Effect, Rule: c.Rule, Grounds: c.Grounds, Arguments: c.arguments(), Note: c.Note,
	}}
}

// Action is what a call does next.
type Action int

// The actions. Those from Tell on count only once [Ledger.Advance] is saved.
const (
	Refuse      Action = iota
	Wait               // on a pending card
	Pass               // under a standing grant
	RefuseFirst        // refuse, as the first to hear of a denial or an expiry
	Spend              // pass on an approval
	Open               // wait on a new card
)

// Step is an action, with the card that it concerns and any refusal, worded for the model.
type Step struct {
	Action  Action
	Card    Card
	Refusal error
}

// Writes reports whether the step changes the ledger.
func (s Step) Writes() bool { return s.Action >= RefuseFirst }

// Next says what the call would do now, and changes nothing.
func (l *Ledger) Next(q Question, limits Limits, now time.Time) Step {
	if q.Joined != "" {
		joined := l.Find(q.Joined)
		if joined == nil {
			return Step{Refusal: errors.New("the request for approval was withdrawn, because its agent or server was removed")}
		}
		if joined.Card.State != Used { // else another caller was quicker, and this one asks anew
			return joined.step(now)
		}
	}
	covered := slices.ContainsFunc(l.Grants, func(g Grant) bool { return g.covers(q.Card, now) })
	if last := l.latest(q.Fingerprint); last != nil && last.binds(now) && (!covered || last.Card.At(now).State != Expired) {
		return last.step(now)
	}
	if covered {
		return Step{Action: Pass}
	}
	pending := 0
	for i := range l.Entries {
		if l.Entries[i].Card.At(now).State == Pending {
			pending++
		}
	}
	if pending >= limits.MaxPending {
		return Step{Refusal: fmt.Errorf("this call needs a person's approval, but too many of this agent's calls are already pending (%d): ask the user to answer them with `toolgate approvals watch`, then try again", pending)}
	}
	return Step{Action: Open}
}

// Advance makes the next step. A card that it opens gets the id newID.
func (l *Ledger) Advance(q Question, newID string, limits Limits, now time.Time) Step {
	step := l.Next(q, limits, now)
	switch step.Action {
	case RefuseFirst:
		l.Find(step.Card.ID).Told = true
	case Spend:
		l.Find(step.Card.ID).Card.State = Used
	case Open:
		entry := Entry{Card: q.Card, Fingerprint: q.Fingerprint, Size: len(q.Card.Arguments)}
		entry.Card.ID, entry.Card.Created, entry.Card.Expires, entry.Card.Arguments = newID, now, now.Add(limits.TTL), nil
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

// binds reports whether a repeat of the call gets its answer from this entry.
func (e *Entry) binds(now time.Time) bool {
	switch card := e.Card.At(now); card.State {
	case Denied:
		since := now.Sub(card.Decided)
		return since < e.quiet() || !e.Told && since < newsLasts
	case Expired:
		return !e.Told && now.Sub(card.Expires) < newsLasts
	default:
		return card.open()
	}
}

func (e *Entry) quiet() time.Duration { return min(firstQuiet<<min(e.Denials, 10), longestQuiet) }

func (e *Entry) step(now time.Time) Step {
	step := Step{Action: RefuseFirst, Card: e.Card.At(now)}
	if e.Told {
		step.Action = Refuse
	}
	switch card := step.Card; {
	case card.State == Pending:
		step.Action = Wait
	case card.State == Approved:
		step.Action = Spend
	case card.State == Denied && card.Reason != "":
		step.Refusal = fmt.Errorf("a person denied this call (approval %s), so it did not run. Do not repeat it unless the user asks you to. Their reason: %s", card.ID, card.Reason)
	case card.State == Denied:
		step.Refusal = fmt.Errorf("a person denied this call (approval %s), so it did not run. Do not repeat it unless the user asks you to", card.ID)
	case card.Decided.IsZero():
		step.Refusal = fmt.Errorf("the request for approval (%s) expired before anyone answered, so the call did not run. Tell the user; repeating the call asks again", card.ID)
	default:
		step.Refusal = fmt.Errorf("the approval (%s) expired before the call was repeated, so the call did not run. Repeating it asks again", card.ID)
	}
	return step
}
