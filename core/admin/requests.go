package admin

import (
	"context"
	"errors"
	"slices"

	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/registry/install"
	"github.com/toolgate/toolgate/core/server"
)

func (c call) requester() install.User { return install.User{Name: c.caller.Name, Role: c.caller.Role} }

// RequestParams asks for one server: by Name as [Install] does, or else from a [Source].
type RequestParams struct {
	Agent      string          `json:"agent_id"`
	ServerName string          `json:"server_name"`
	Env        registry.Values `json:"env"`
	Limits     server.Limits   `json:"limits"`
	// Secret names values of the request's preview that approvers must not see.
	Secret []string `json:"secret"`

	Name    string `json:"name"`
	Version string `json:"version"`
	Remote  *bool  `json:"remote"`
	Choice  int    `json:"choice"`

	Source
}

func (p RequestParams) install() Install {
	return Install{Name: p.Name, Version: p.Version, Agent: p.Agent, Remote: p.Remote, Choice: p.Choice, ServerName: p.ServerName, Env: p.Env, Limits: p.Limits}
}

func (p RequestParams) subject() (server.ID, error) { return p.install().subject() }

func (c call) planRequest(ctx context.Context, p RequestParams) (plan install.Spec, err error) {
	switch imported := !p.URL.IsZero() || !p.Text.IsZero(); {
	case imported == (p.Name != ""):
		err = problem.InField("name", errors.New("give a server's name, or else a url or a text to import it from"))
	case imported:
		plan, err = c.planImported(ctx, p)
	default:
		plan, _, err = c.plan(ctx, p.install())
	}
	if err == nil {
		err = planError(plan)
	}
	return plan, err
}

func (c call) previewRequest(ctx context.Context, p RequestParams) (install.Review, error) {
	plan, err := c.planRequest(ctx, p)
	if err != nil {
		return install.Review{}, err
	}
	return c.Installer.Review(plan, p.Secret...)
}

func (c call) request(ctx context.Context, p RequestParams) (install.Request, error) {
	plan, err := c.planRequest(ctx, p)
	if err != nil {
		return install.Request{}, err
	}
	return c.Installer.Request(ctx, plan, c.requester(), p.Secret...)
}

// Request is an install request, as the caller sees it.
type Request struct {
	install.Request
	// Yours is set if it awaits a decision that the caller may make.
	Yours bool `json:"yours_to_decide"`
}

// Requests are newest first. A member sees only their own.
type Requests struct {
	Requests []Request `json:"requests"`
}

func (c call) listRequests(ctx context.Context, _ None) (list Requests, err error) {
	all, err := c.Installer.Requests(ctx, c.requester())
	for _, r := range all {
		atStage := Admins.Includes(c.caller) && r.State.Open() || Managers.Includes(c.caller) && r.State == install.AwaitsManager
		list.Requests = append(list.Requests, Request{r, atStage && r.By.Name != c.caller.Name})
	}
	return list, err
}

func (c call) requestsToDecide(ctx context.Context) ([]Request, error) {
	list, err := c.listRequests(ctx, None{})
	return slices.DeleteFunc(list.Requests, func(r Request) bool { return !r.Yours }), err
}

// RequestDecision is one person's word. A manager's approval passes the request
// on to the administrators, and an administrator's installs it.
type RequestDecision struct {
	ID      string `json:"id"`
	Approve *bool  `json:"approve"`
	Reason  string `json:"reason"`
	NoProbe bool   `json:"no_probe"`
}

func (c call) decideRequest(ctx context.Context, p RequestDecision) (r install.Request, err error) {
	switch {
	case p.Approve == nil:
		err = problem.InField("approve", errors.New("say whether to approve: true or false"))
	case *p.Approve:
		r, _, err = c.Installer.Approve(ctx, p.ID, c.requester(), p.NoProbe)
	default:
		r, err = c.Installer.Deny(ctx, p.ID, c.requester(), p.Reason)
	}
	if errors.Is(err, install.ErrForbidden) {
		err = forbidden{err}
	}
	return r, err
}

// forbidden is an [ErrForbidden] in another package's words.
type forbidden struct{ error }

func (forbidden) Is(target error) bool { return target == ErrForbidden }
