package bridge

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/oauth"
	"github.com/toolgate/toolgate/core/server/signin"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/ports"
)

const (
	// maxRefusals is how many refusals of one request may each lead to a sign-in.
	maxRefusals = 3
	// After maxFruitless sign-ins within fruitlessWindow none begins, so that a
	// client which keeps trying cannot fill the screen with tabs.
	maxFruitless    = 3
	fruitlessWindow = time.Minute
	// lookInterval is how often a sign-in looks whether another has overtaken it.
	lookInterval = 250 * time.Millisecond
)

var errUseless = errors.New("the provider signed you in, but the server refuses the token: it may be meant for something else, which --resource, --audience or --use-id-token would change")

// tries is this process's sign-ins. The server's mutex guards it.
type tries struct {
	begun     int
	current   *try
	fresh     secret.Text // the token that the latest one brought
	fruitless []time.Time
	failure   error // of the latest fruitless one
}

type try struct {
	done chan struct{}
	err  error
}

func (t *tries) fail(err error, now time.Time) {
	t.fruitless, t.failure = append(t.fruitless[max(0, len(t.fruitless)+1-maxFruitless):], now), err
}

func (t *tries) resting(now time.Time) bool {
	return len(t.fruitless) == maxFruitless && now.Sub(t.fruitless[0]).Abs() < fruitlessWindow
}

// Token implements [ports.Credentials]. In place of a dead grant's token it
// sends none: the server's refusal says where to sign in.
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
		return fmt.Errorf("%s refused the request (HTTP %d), and --no-oauth or an Authorization header rules out a sign-in: check --header, --header-file and --header-command", host, r.Status)
	}
	account, err := s.account(ctx)
	if err == nil {
		err = account.Rejected(ctx, r)
	}
	if !needsSignIn(err) || r.Listening {
		return err
	}
	attempt, err := s.join(account, r, challenge)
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

// join returns the sign-in under way, or begins one. It outlasts the request
// that began it, since a client may give up sooner than a person.
func (s *Server) join(a *account, r ports.TokenRejection, challenge oauth.Challenge) (*try, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	t, now, host := &s.tries, s.config.SignIn.Now(), s.config.Remote.Host()
	switch {
	case t.current != nil:
		return t.current, nil
	case s.life.Err() != nil:
		return nil, s.life.Err()
	case t.begun > 0 && s.waiting.Load() == 0: // else a keep-alive ping would open tabs all night
		return nil, fmt.Errorf("%s wants a sign-in, which the next request will begin", host)
	case r.PriorRejections > 0 && !challenge.InsufficientScope && !t.fresh.IsZero() && r.Token.Equal(t.fresh):
		t.fail(errUseless, now)
		return nil, errUseless
	case t.resting(now):
		return nil, fmt.Errorf("%w (no further sign-in begins within a minute)", t.failure)
	case r.PriorRejections >= maxRefusals:
		return nil, fmt.Errorf("%s refused this request %d times, each time wanting another sign-in", host, r.PriorRejections+1)
	}
	attempt := &try{done: make(chan struct{})}
	t.current = attempt
	t.begun++
	s.work.Go(func() {
		defer close(attempt.done)
		fresh, err := s.signIn(a, r.Token, challenge)
		s.mu.Lock()
		defer s.mu.Unlock()
		t.current, t.fresh, attempt.err = nil, fresh, err
		if _, spared := errors.AsType[withheld](err); err != nil && !spared {
			t.fail(err, s.config.SignIn.Now())
		}
	})
	return attempt, nil
}

// withheld is the error for scopes that the provider has been asked for already.
type withheld struct{ error }

// signIn returns the token that replaces the refused one.
func (s *Server) signIn(a *account, refused secret.Text, challenge oauth.Challenge) (secret.Text, error) {
	ctx, cancel := context.WithTimeout(s.life, s.config.SignInTimeout)
	defer cancel()
	keeper, typed := s.config.SignIn, &s.config.Remote
	var hopeless bool // concerns one request, and so not those who wait for the turn
	err := keeper.WithSignInLock(ctx, a.id, func() error {
		stored, err := a.stored(ctx)
		if err != nil {
			return err
		}
		request := signin.Request{
			ID: a.id, URL: typed.URL, Auth: typed.Auth, AllowPrivate: typed.AllowPrivate, OAuth: typed.OAuth.Settings, Challenged: &challenge,
		}
		if stored.Remote != nil { // typing a secret again must not free it from its issuer
			request.OAuth.Client.Source = stored.Remote.OAuth.Settings.Client.Source
		}
		if stored.Status == server.Connected {
			grant := stored.Remote.OAuth.Grant
			if !grant.Access.Equal(refused) {
				return nil // another process was first
			}
			if hopeless = askedAlready(grant, challenge); hopeless {
				return nil
			}
		}
		return s.connect(ctx, a, request, stored.Updated)
	})
	switch {
	case err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded):
		return secret.Text{}, fmt.Errorf("nobody signed in to %s within %v: call again, or give more time with --auth-timeout", typed.Host(), s.config.SignInTimeout)
	case err != nil:
		return secret.Text{}, fmt.Errorf("sign in to %s: %w", typed.Host(), err)
	case hopeless:
		return secret.Text{}, withheld{fmt.Errorf(
			"%s wants the scope %q, which the last sign-in asked for already: check what the account may do, then run `toolgate bridge forget %s` to sign in afresh",
			typed.Host(), oauth.Scrub(strings.Join(challenge.Scopes, " "), append(typed.ScrubbedTexts(), refused)...), a.id.Name)}
	}
	grant, err := a.grant(s.life)
	if grant == nil {
		return secret.Text{}, err
	}
	return grant.Access, nil
}

// connect also ends when a person completes an earlier sign-in instead, such as
// that of a copy which the client has restarted since.
func (s *Server) connect(ctx context.Context, a *account, request signin.Request, replaces time.Time) error {
	connected := func() bool {
		stored, err := a.stored(ctx)
		return err == nil && stored.Status == server.Connected && !stored.Updated.Equal(replaces)
	}
	needed, stop := context.WithCancel(ctx)
	defer stop()
	ended := make(chan error, 1)
	go func() { ended <- s.config.Connect(needed, request) }()
	for looks := time.Tick(lookInterval); ; {
		select {
		case <-looks:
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
