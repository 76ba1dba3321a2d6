// Package bridge reaches a remote server that a client's config gives by its URL,
// as with mcp-remote, rather than one that is stored for an agent. It signs in
// when the server first asks for that, and writes nothing until then.
//
// The grant is stored under a keyed hash of the URL, the headers and the OAuth
// settings. So two configs share a grant only if they agree in all of these, and
// its name reveals none of them. Headers are never stored.
//
// One sign-in serves every request that waits for it, in any process. It changes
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

// Config describes the server, and how to sign in to it.
type Config struct {
	SignIn *signin.Connector
	// ID is the server as rules and the audit log know it. It does not select the grant.
	ID server.ID
	// Remote's Auth is AuthOAuth, AuthClientCredentials, or AuthNone never to sign in.
	Remote server.Remote
	// DynamicHeaders, if set, returns the current value of headers that can change, so
	// that they are kept out of answers. It returns the same pointer until they change.
	DynamicHeaders func() *[]server.Header
	// Connect carries out a sign-in, with a person if it takes one.
	Connect func(context.Context, signin.Request) error
	// SignInTimeout bounds a sign-in, including the wait for one in another process.
	SignInTimeout time.Duration

	// IgnoreTools holds patterns of tools to hide and refuse: * is any text, and case does not count.
	IgnoreTools []string
	// PingInterval, unless zero, keeps a legacy session from looking idle.
	PingInterval time.Duration
}

// Server is one such remote server. It is safe for concurrent use.
type Server struct {
	config    Config
	ignored   toolFilter
	anyStored func(context.Context) (bool, error)
	waiting   atomic.Int64 // requests whose answer the client waits for

	ctx            context.Context
	cancel         context.CancelFunc
	signInsRunning sync.WaitGroup

	accountMu     sync.Mutex
	cachedAccount atomic.Pointer[account]
	cachedRecord  atomic.Pointer[recordCache]

	mu      sync.Mutex
	signIns signInHistory
}

// account is where the server's grant is stored, whether or not there is one yet.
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

// recordCache holds a record together with the values that it was built from.
type recordCache struct {
	record         server.Record
	grant          *oauth.Grant
	dynamicHeaders *[]server.Header
}

// New starts and reads nothing. The caller must Close the server.
func New(config Config) *Server {
	s := &Server{config: config, ignored: newToolFilter(config.IgnoreTools), anyStored: config.SignIn.WatchAnyStandalone()}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	return s
}

// Close stops waiting for a sign-in, which stays pending and can still be completed.
func (s *Server) Close() {
	s.mu.Lock()
	s.cancel()
	s.mu.Unlock()
	s.signInsRunning.Wait()
}

// Record describes the server to a gate, with every secret that is sent to it. The
// record is always usable, and the pointer stays the same until a secret changes.
func (s *Server) Record(ctx context.Context) (*server.Record, error) {
	var current recordCache
	account, err := s.accountIfAny(ctx)
	if account != nil {
		current.grant, err = account.grant(ctx)
	}
	if err != nil {
		return nil, err
	}
	if s.config.DynamicHeaders != nil {
		current.dynamicHeaders = s.config.DynamicHeaders()
	}
	if last := s.cachedRecord.Load(); last != nil && last.grant == current.grant && last.dynamicHeaders == current.dynamicHeaders {
		return &last.record, nil
	}
	return s.newRecord(current), nil
}

func (s *Server) newRecord(current recordCache) *server.Record {
	remote := s.config.Remote
	remote.OAuth.Grant = current.grant
	if current.dynamicHeaders != nil {
		// With any other Auth, a gate would not look for new secrets before it passes an answer on.
		remote.Headers, remote.Auth = slices.Concat(remote.Headers, *current.dynamicHeaders), server.AuthOAuth
	}
	current.record = server.Record{ID: s.config.ID, Status: server.Connected, Remote: &remote}
	s.cachedRecord.Store(&current)
	return &current.record
}

// accountIfAny returns nil as long as the home cannot hold a grant for this server.
// Unlike account, it does not create the home's key.
func (s *Server) accountIfAny(ctx context.Context) (*account, error) {
	if cached := s.cachedAccount.Load(); cached != nil || s.config.Remote.Auth == server.AuthNone {
		return cached, nil
	}
	if stored, err := s.anyStored(ctx); !stored {
		return nil, err
	}
	return s.account(ctx)
}

// account returns the server's account. It creates the home's key if there is none.
func (s *Server) account(ctx context.Context) (*account, error) {
	s.accountMu.Lock()
	defer s.accountMu.Unlock()
	if cached := s.cachedAccount.Load(); cached != nil {
		return cached, nil
	}
	connector := s.config.SignIn
	key, err := connector.Vault.DeriveKey(ctx, "standalone names")
	if err != nil {
		return nil, err
	}
	id := server.ID{Name: grantName(key, &s.config.Remote)}
	s.cachedAccount.Store(&account{
		Credentials: connector.Credentials(server.Record{ID: id, Status: server.Connected, Remote: &server.Remote{URL: s.config.Remote.URL}}),
		id:          id,
		stored:      connector.Watch(id),
	})
	return s.cachedAccount.Load(), nil
}

func grantName(key []byte, r *server.Remote) string {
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
