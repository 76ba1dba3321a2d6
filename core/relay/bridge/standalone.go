// Package bridge reaches a remote server that is typed on a command line
// rather than stored for an agent, and signs in when that server asks for it.
//
// Nothing is written until then. The grant is kept under a keyed hash of the
// URL, the headers and the OAuth settings, so that command lines which differ
// in one of them share nothing and the name tells nothing. Headers are never stored.
//
// One sign-in serves all requests of all processes that wait for it. It changes
// neither the session nor the terms under which those requests were admitted.
package bridge

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/oauth"
	"github.com/toolgate/toolgate/core/server/signin"
	"github.com/toolgate/toolgate/ports"
)

// Config is what was typed, and what a [Server] works with.
type Config struct {
	SignIn *signin.Connector
	// ID is the server as rules and the audit log know it. It does not select the grant.
	ID server.ID
	// Remote's Auth is AuthOAuth, AuthClientCredentials, or AuthNone never to sign in.
	Remote server.Remote
	// DynamicHeaders, if set, returns further headers as they are now, to be kept out
	// of answers. The same pointer means the same headers.
	DynamicHeaders func() *[]server.Header
	// Connect carries out a sign-in, with a person if it takes one.
	Connect func(context.Context, signin.Request) error
	// SignInTimeout bounds a sign-in, the wait for another process's included.
	SignInTimeout time.Duration

	// IgnoreTools holds patterns of tools to hide and refuse: * is any text, and case does not count.
	IgnoreTools []string
	// PingInterval, unless zero, keeps a legacy session from looking idle.
	PingInterval time.Duration
}

// Server is one typed server. It is safe for concurrent use.
type Server struct {
	config    Config
	ignored   ignored
	anyStored func(context.Context) (bool, error)
	waiting   atomic.Int64 // requests whose answer the client waits for

	life context.Context
	end  context.CancelFunc
	work sync.WaitGroup

	naming sync.Mutex
	named  atomic.Pointer[account]
	shown  atomic.Pointer[shown]

	mu    sync.Mutex
	tries tries
}

// account is the place of the server's grant, whether or not there is one.
type account struct {
	ports.Credentials
	id     server.ID
	stored func(context.Context) (server.Record, error)
}

func (a *account) grant(ctx context.Context) (*oauth.Grant, error) {
	record, err := a.stored(ctx)
	if record.Remote == nil {
		return nil, err
	}
	return record.Remote.OAuth.Grant, nil
}

// shown is a record with what it was made from.
type shown struct {
	record   server.Record
	grant    *oauth.Grant
	changing *[]server.Header
}

// New starts and reads nothing. The caller must Close the server.
func New(config Config) *Server {
	s := &Server{config: config, ignored: ignoring(config.IgnoreTools), anyStored: config.SignIn.WatchAnyStandalone()}
	s.life, s.end = context.WithCancel(context.Background())
	return s
}

// Close stops waiting for a sign-in, which `toolgate connect --complete` can still finish.
func (s *Server) Close() {
	s.mu.Lock()
	s.end()
	s.mu.Unlock()
	s.work.Wait()
}

// Record describes the server to a gate, with every secret that it has been
// shown. It is always usable and never updated, and the same pointer until a secret changes.
func (s *Server) Record(ctx context.Context) (*server.Record, error) {
	var now shown
	account, err := s.accountIfAny(ctx)
	if account != nil {
		now.grant, err = account.grant(ctx)
	}
	if err != nil {
		return nil, err
	}
	if s.config.DynamicHeaders != nil {
		now.changing = s.config.DynamicHeaders()
	}
	if last := s.shown.Load(); last != nil && last.grant == now.grant && last.changing == now.changing {
		return &last.record, nil
	}
	return s.show(now), nil
}

func (s *Server) show(now shown) *server.Record {
	remote := s.config.Remote
	remote.OAuth.Grant = now.grant
	if now.changing != nil {
		// With any other Auth, a gate would not look for new secrets before it passes an answer on.
		remote.Headers, remote.Auth = slices.Concat(remote.Headers, *now.changing), server.AuthOAuth
	}
	now.record = server.Record{ID: s.config.ID, Status: server.Connected, Remote: &remote}
	s.shown.Store(&now)
	return &now.record
}

// accountIfAny returns nil while the home can hold no grant for this server.
func (s *Server) accountIfAny(ctx context.Context) (*account, error) {
	if named := s.named.Load(); named != nil || s.config.Remote.Auth == server.AuthNone {
		return named, nil
	}
	if stored, err := s.anyStored(ctx); !stored {
		return nil, err
	}
	return s.account(ctx)
}

// account makes the home's key if there is none.
func (s *Server) account(ctx context.Context) (*account, error) {
	s.naming.Lock()
	defer s.naming.Unlock()
	if named := s.named.Load(); named != nil {
		return named, nil
	}
	keeper := s.config.SignIn
	key, err := keeper.Vault.DeriveKey(ctx, "standalone names")
	if err != nil {
		return nil, err
	}
	id := server.ID{Name: nameOf(key, &s.config.Remote)}
	s.named.Store(&account{
		Credentials: keeper.Credentials(server.Record{ID: id, Status: server.Connected, Remote: &server.Remote{URL: s.config.Remote.URL}}),
		id:          id,
		stored:      keeper.Watch(id),
	})
	return s.named.Load(), nil
}

func nameOf(key []byte, r *server.Remote) string {
	headers := map[string]string{} // printed in the order of their names
	for _, h := range r.Headers {
		headers[strings.ToLower(h.Name)] = h.Value.Reveal()
	}
	s := r.OAuth.Settings
	mac := hmac.New(sha256.New, key)
	fmt.Fprintf(mac, "%q %q %q %q %v", []string{
		r.URL.Reveal(), string(r.Auth), s.Resource.Reveal(), s.Audience.Reveal(), s.Issuer, s.TokenEndpoint, string(s.Preset),
		s.Client.ID, s.Client.Secret.Reveal(), s.Client.Key.Reveal(), s.ClientMetadataURL, s.ClientMetadata.Reveal(),
	}, headers, s.Params, s.Scopes, []bool{s.UseIDToken, s.Device, s.NoOfflineAccess})
	return fmt.Sprintf("url-%.8x", mac.Sum(nil))
}
