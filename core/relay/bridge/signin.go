package bridge

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/oauth"
	"github.com/toolgate/toolgate/core/server/signin"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/ports"
)

const (
	// maxRejections is how many rejections of one request may each lead to a sign-in.
	maxRejections = 3
	// After maxFailures failed sign-ins within failureWindow no further one starts, so
	// that a client which keeps trying cannot fill the screen with browser tabs.
	maxFailures   = 3
	failureWindow = time.Minute
	// pollInterval is how often a sign-in checks whether another one has been completed.
	pollInterval = 250 * time.Millisecond
)

var errTokenRejected = problem.New(problem.SignInNeeded, "the provider signed you in, but the server refuses the token, which may be meant for something else").With(
	problem.Advise("name the resource").Set("resource", ""),
	problem.Advise("name the audience").Set("audience", ""),
	problem.Advise("send the ID token").Set("use_id_token", ""))

// signInHistory records this process's sign-ins. The server's mutex guards it.
type signInHistory struct {
	started   int
	current   *signInAttempt
	lastToken secret.Text // from the latest sign-in
	failedAt  []time.Time
	lastError error // of the latest one that failed
}

type signInAttempt struct {
	done chan struct{}
	err  error
}

func (t *signInHistory) recordFailure(err error, now time.Time) {
	t.failedAt, t.lastError = append(t.failedAt[max(0, len(t.failedAt)+1-maxFailures):], now), err
}

func (t *signInHistory) backingOff(now time.Time) bool {
	return len(t.failedAt) == maxFailures && now.Sub(t.failedAt[0]).Abs() < failureWindow
}

// Token implements [ports.Credentials]. If the grant is no longer valid it returns no
// token, because the server's answer to a request without one says where to sign in.
func (s *Server) Token(ctx context.Context) (secret.Text, error) {
	account, err := s.accountIfAny(ctx)
	if account == nil {
		return secret.Text{}, err
	}
	token, err := account.Token(ctx)
	if needsSignIn(err) {
		return secret.Text{}, nil
	}
	return token, err
}

// Rejected implements [ports.Credentials]. It signs in if renewing does not help.
func (s *Server) Rejected(ctx context.Context, r ports.TokenRejection) error {
	challenge := oauth.ParseChallenge(r.Challenges)
	switch host := s.config.Remote.Host(); {
	case r.Status != 401 && !challenge.InsufficientScope:
		return fmt.Errorf("%s forbids this request (HTTP %d): check what the account or key is allowed to do", host, r.Status)
	case s.config.Remote.Auth == server.AuthNone:
		return problem.New(problem.SignInNeeded, "%s refused the request (HTTP %d), and a sign-in is turned off or replaced by an Authorization header", host, r.Status).With(
			problem.Advise("check the headers given").Set("header", ""),
			problem.Advise("in a file").Set("header_file", ""),
			problem.Advise("by a command").Set("header_command", ""))
	}
	account, err := s.account(ctx)
	if err == nil {
		err = account.Rejected(ctx, r)
	}
	if !needsSignIn(err) || r.Listening {
		return err
	}
	attempt, err := s.startOrJoinSignIn(account, r, challenge)
	if err != nil {
		return err
	}
	select {
	case <-attempt.done:
		return attempt.err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func needsSignIn(err error) bool {
	_, needed := errors.AsType[*signin.RequiredError](err)
	return needed
}

// startOrJoinSignIn returns the sign-in under way, or starts one. It outlasts the request
// that started it, since a client may give up sooner than a person.
func (s *Server) startOrJoinSignIn(a *account, r ports.TokenRejection, challenge oauth.Challenge) (*signInAttempt, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	t, now, host := &s.signIns, s.config.SignIn.Now(), s.config.Remote.Host()
	switch {
	case t.current != nil:
		return t.current, nil
	case s.ctx.Err() != nil:
		return nil, s.ctx.Err()
	case t.started > 0 && s.waiting.Load() == 0: // otherwise keep-alive pings would keep opening browser tabs
		return nil, fmt.Errorf("%s wants a sign-in, which the next request will begin", host)
	case r.PriorRejections > 0 && !challenge.InsufficientScope && !t.lastToken.IsZero() && r.Token.Equal(t.lastToken):
		t.recordFailure(errTokenRejected, now)
		return nil, errTokenRejected
	case t.backingOff(now):
		return nil, fmt.Errorf("%w (no further sign-in begins within a minute)", t.lastError)
	case r.PriorRejections >= maxRejections:
		return nil, fmt.Errorf("%s refused this request %d times, each time wanting another sign-in", host, r.PriorRejections+1)
	}
	attempt := &signInAttempt{done: make(chan struct{})}
	t.current = attempt
	t.started++
	s.signInsRunning.Go(func() {
		defer close(attempt.done)
		fresh, err := s.signIn(a, r.Token, challenge)
		s.mu.Lock()
		defer s.mu.Unlock()
		t.current, t.lastToken, attempt.err = nil, fresh, err
		if _, scopeDenied := errors.AsType[scopeDeniedError](err); err != nil && !scopeDenied {
			t.recordFailure(err, s.config.SignIn.Now())
		}
	})
	return attempt, nil
}

// scopeDeniedError means that the server wants scopes which the provider has already
// been asked for. It does not count as a failed sign-in.
type scopeDeniedError struct{ error }

func (e scopeDeniedError) Unwrap() error { return e.error }

// signIn returns the token that replaces the rejected one.
func (s *Server) signIn(a *account, rejected secret.Text, challenge oauth.Challenge) (secret.Text, error) {
	ctx, cancel := context.WithTimeout(s.ctx, s.config.SignInTimeout)
	defer cancel()
	connector, remote := s.config.SignIn, &s.config.Remote
	var scopeDenied bool // not returned as the error, which all who wait for the lock would share
	err := connector.WithSignInLock(ctx, a.id, func() error {
		stored, err := a.stored(ctx)
		if err != nil {
			return err
		}
		request := signin.Request{
			ID: a.id, URL: remote.URL, Auth: remote.Auth, AllowPrivate: remote.AllowPrivate, OAuth: remote.OAuth.Settings, Challenged: &challenge,
		}
		if stored.Remote != nil { // the client secret stays bound to the issuer that it was first sent to
			request.OAuth.Client.Source = stored.Remote.OAuth.Settings.Client.Source
		}
		if stored.Status == server.Connected {
			grant := stored.Remote.OAuth.Grant
			if !grant.Access.Equal(rejected) {
				return nil // another process has signed in meanwhile
			}
			if scopeDenied = askedAlready(grant, challenge); scopeDenied {
				return nil
			}
		}
		return s.connect(ctx, a, request, stored.Updated)
	})
	switch {
	case err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded):
		return secret.Text{}, problem.New(problem.SignInNeeded, "nobody signed in to %s within %v", remote.Host(), s.config.SignInTimeout).With(
			problem.Advise("call again"), problem.Advise("give more time").Set("auth_timeout", ""))
	case err != nil:
		return secret.Text{}, fmt.Errorf("sign in to %s: %w", remote.Host(), err)
	case scopeDenied:
		scopes := oauth.Scrub(strings.Join(challenge.Scopes, " "), append(remote.ScrubbedTexts(), rejected)...)
		denied := problem.New(problem.Denied, "%s wants the scope %q, which the last sign-in asked for already", remote.Host(), scopes)
		return secret.Text{}, scopeDeniedError{denied.With(
			problem.Do("check what the account may do, then start afresh", problem.ForgetSignIn, "", a.id.Name))}
	}
	grant, err := a.grant(s.ctx)
	if grant == nil {
		return secret.Text{}, err
	}
	return grant.Access, nil
}

// connect carries out a sign-in. It also ends when a person completes an earlier one
// instead, such as that of a process which the client has restarted since.
func (s *Server) connect(ctx context.Context, a *account, request signin.Request, replaces time.Time) error {
	connected := func() bool {
		stored, err := a.stored(ctx)
		return err == nil && stored.Status == server.Connected && !stored.Updated.Equal(replaces)
	}
	needed, stop := context.WithCancel(ctx)
	defer stop()
	ended := make(chan error, 1)
	go func() { ended <- s.config.Connect(needed, request) }()
	for ticks := time.Tick(pollInterval); ; {
		select {
		case <-ticks:
			if connected() {
				stop()
			}
		case err := <-ended:
			if errors.Is(err, context.Canceled) && connected() {
				return nil
			}
			return err
		}
	}
}

// askedAlready reports whether a step-up would ask for nothing new.
func askedAlready(grant *oauth.Grant, challenge oauth.Challenge) bool {
	unasked := func(scope string) bool { return !slices.Contains(grant.Scopes, scope) }
	return challenge.InsufficientScope && !slices.ContainsFunc(oauth.StepUp(nil, challenge.Scopes), unasked)
}
