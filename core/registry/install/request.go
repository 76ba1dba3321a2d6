package install

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/toolgate/toolgate/core/admin/accounts"
)

// RequestTTL is how long a request can be decided.
const RequestTTL = 7 * 24 * time.Hour

// User is somebody whom the caller has identified.
type User struct {
	Name string        `json:"name"`
	Role accounts.Role `json:"role"`
}

func (u User) check() error {
	if strings.TrimSpace(u.Name) == "" || u.Role < accounts.Member || u.Role > accounts.Admin {
		return fmt.Errorf("%w: a user needs a name, and the role member, manager or admin", ErrForbidden)
	}
	return nil
}

func (u User) is(other User) bool {
	return strings.EqualFold(strings.TrimSpace(u.Name), strings.TrimSpace(other.Name))
}

// State is how far a request has come.
type State string

// The states of a request.
const (
	AwaitsManager State = "awaits_manager"
	AwaitsAdmin   State = "awaits_admin"
	Installed     State = "installed"
	Denied        State = "denied"
	Expired       State = "expired"
)

// Open reports whether somebody can still decide.
func (s State) Open() bool { return s == AwaitsManager || s == AwaitsAdmin }

// The errors of requests that callers branch on.
var (
	ErrForbidden = errors.New("not allowed")
	ErrNoRequest = errors.New("no such install request")
)

// Request asks for an install. Its Preview is that of a [Review], and has no
// values at all once it is closed. The real ones are kept apart until then.
type Request struct {
	ID string `json:"id"`
	Preview
	By        User       `json:"by"`
	State     State      `json:"state"`
	Created   time.Time  `json:"created"`
	Expires   time.Time  `json:"expires"`
	Decisions []Decision `json:"decisions"`
}

// Decision is one person's word on a request.
type Decision struct {
	By       User      `json:"by"`
	Approved bool      `json:"approved"`
	Reason   string    `json:"reason,omitzero"`
	Time     time.Time `json:"time"`
}

func (r *Request) expire(now time.Time) {
	if r.State.Open() && !now.Before(r.Expires) {
		r.State = Expired
	}
}

// CheckDecider says why a person cannot decide the request now, if they cannot.
func (r Request) CheckDecider(by User) error {
	switch {
	case by.check() != nil:
		return by.check()
	case by.Role == accounts.Member:
		return fmt.Errorf("%w: only a manager or an administrator decides a request", ErrForbidden)
	case by.is(r.By):
		return fmt.Errorf("%w: nobody decides their own request", ErrForbidden)
	case !r.State.Open():
		return fmt.Errorf("request %s can no longer be decided: it is %s", r.ID, r.State)
	case by.Role == accounts.Manager && r.State == AwaitsAdmin:
		return fmt.Errorf("%w: a manager has approved request %s, and it now awaits an administrator", ErrForbidden, r.ID)
	}
	return nil
}

// decide moves the request to its next state. A manager's approval passes it on to
// the administrators, and an administrator's approval installs it, at either stage.
func (r *Request) decide(d Decision) error {
	r.expire(d.Time)
	if err := r.CheckDecider(d.By); err != nil {
		return err
	}
	switch {
	case !d.Approved:
		r.State = Denied
	case d.By.Role == accounts.Manager:
		r.State = AwaitsAdmin
	default:
		r.State = Installed
	}
	r.Decisions = append(r.Decisions, d)
	return nil
}
