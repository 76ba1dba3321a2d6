package signin

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/address"
	"github.com/toolgate/toolgate/core/server/oauth"
	"github.com/toolgate/toolgate/core/store/secret"
)

const maxTokenLength = 16 << 10

// A caller that can prompt a person may ask for what these errors lack, and try again.
var (
	ErrNoToken error = problem.New(problem.Invalid, "a bearer token is needed").With(
		problem.Advise("give it").Set("token_stdin", ""), problem.Advise("name its file").Set("token_file", ""))
	ErrNoClientSecret error = problem.New(problem.Invalid, "the client needs its secret or key").With(
		problem.Advise("give the secret").Set("client_secret_stdin", ""), problem.Advise("name the key's file").Set("client_key_file", ""))
)

// Request says what to connect, and how. What it leaves out stays as stored,
// unless the URL moves to another host or path.
type Request struct {
	ID  server.ID
	URL secret.Text
	// New refuses a name that is in use, where the stored server would otherwise be changed.
	New bool
	// Digest, if set, is that of the plan which a person has agreed to.
	Digest string
	// ShownHost, if set, is the stored server's host as a person saw it before they gave a secret.
	// The request is refused if the server has moved since.
	ShownHost string
	// Auth is empty to keep to the stored way, or else find out what is needed.
	Auth    server.Auth
	Token   secret.Text
	Headers []server.Header
	// HeaderCommand can be given only by a command on this machine, since it runs outside any sandbox.
	HeaderCommand server.HeaderCommand
	// ClearHeaders also drops the stored HeaderCommand.
	ClearHeaders bool
	ServerStream *bool
	AllowPrivate []string // one that is empty withdraws the stored ones
	OAuth        oauth.Settings
	// ResetOAuth forgets the stored settings, the administrator's client included.
	ResetOAuth bool

	// Redirect says where a browser can come back to. It is called only when one has
	// to, with the address that the client is registered with, if that is known.
	Redirect func(registered string) (string, error)
	// ClientMetadataURL is the home's, for a server without one of its own.
	ClientMetadataURL string
	// Challenged is for a caller whose own request has just been refused, with
	// a [*RequiredError]. Nothing is probed: sending that request again is the test.
	Challenged *oauth.Challenge
	// Unprobed stores the server as connected without contacting it. It is for one whose live variables have no value here.
	Unprobed bool
}

// applyTo returns the server that the request asks for, without tokens from an
// earlier sign-in. Its Auth is empty if that has to be found out.
func (req Request) applyTo(old server.Record) (remote server.Remote, err error) {
	if err := server.CheckName("server", req.ID.Name); err != nil {
		return remote, err
	}
	switch {
	case req.ID.Agent != "" && req.ID.Check() != nil:
		return remote, req.ID.Check()
	case old.Command != nil:
		return remote, problem.New(problem.Conflict, "server %s is local", old.Name).With(
			problem.Advise("choose another name"), problem.Do("first remove that one", problem.RemoveServer, old.Agent, old.Name))
	case old.Remote == nil && req.URL.IsZero():
		return remote, problem.New(problem.NotFound, "agent %s has no server %s yet", req.ID.Agent, req.ID.Name).With(
			problem.Do("give its URL", problem.ConnectServer, req.ID.Agent, req.ID.Name, "URL"))
	case old.Remote != nil:
		remote = *old.Remote
	}
	if !req.URL.IsZero() {
		moved := secret.New(strings.TrimSpace(req.URL.Reveal()))
		if earlier := remote; !oauth.SameServer(moved.Reveal(), earlier.URL.Reveal()) {
			remote = server.Remote{ServerStream: earlier.ServerStream}
			if oauth.Origin(moved.Reveal()) == oauth.Origin(earlier.URL.Reveal()) {
				remote.AllowPrivate = earlier.AllowPrivate
			}
		} else if !moved.Equal(remote.URL) {
			remote.OAuth.Challenge = nil
		}
		remote.URL = moved
	}
	req.change(&remote)
	if remote.Auth, err = req.chooseAuth(&remote); err != nil {
		return remote, err
	}
	if remote.Auth != server.AuthBearer {
		remote.Token = secret.Text{}
	}
	return remote, checkRemote(forAddressCheck(server.Record{ID: req.ID, Remote: &remote}).Remote)
}

func (req Request) change(remote *server.Remote) {
	remote.OAuth.Grant = nil
	if len(req.Headers) > 0 || req.ClearHeaders {
		// The kept challenge may have been about the old headers.
		remote.Headers, remote.OAuth.Challenge = req.Headers, nil
	}
	if !req.HeaderCommand.IsZero() || req.ClearHeaders {
		remote.HeaderCommand, remote.OAuth.Challenge = req.HeaderCommand, nil
	}
	if req.ServerStream != nil {
		remote.ServerStream = *req.ServerStream
	}
	if len(req.AllowPrivate) > 0 {
		remote.AllowPrivate = slices.DeleteFunc(slices.Clone(req.AllowPrivate), func(exception string) bool { return exception == "" })
	}
	if !req.Token.IsZero() {
		token := strings.TrimSpace(req.Token.Reveal())
		if scheme, rest, found := strings.Cut(token, " "); found && strings.EqualFold(scheme, "Bearer") {
			token = strings.TrimSpace(rest)
		}
		remote.Token = secret.New(token)
	}
	if req.ResetOAuth {
		remote.OAuth = server.OAuth{}
	}
	if len(req.OAuth.Scopes) > 0 && req.Challenged == nil {
		remote.OAuth.NeededScopes = nil
	}
	remote.OAuth.Settings = req.OAuth.Over(remote.OAuth.Settings)
}

// chooseAuth returns the kind of sign-in that was asked for, implied or used last.
func (req Request) chooseAuth(stored *server.Remote) (server.Auth, error) {
	wantsOAuth, way := req.OAuth.ImplySignIn() || req.Challenged != nil, req.Auth
	givesHeader := slices.ContainsFunc(req.Headers, server.Header.IsAuthorization)
	switch {
	case givesHeader && !req.Token.IsZero():
		return "", errors.New("give a bearer token or an Authorization header, not both")
	case way != "":
	case !req.Token.IsZero():
		way = server.AuthBearer
	case !wantsOAuth && (givesHeader || stored.Auth == server.AuthNone && !stored.Authorization().IsZero()):
		way = server.AuthNone // the header is the credential, so its refusal starts no sign-in
	case stored.Auth == server.AuthClientCredentials && !req.ResetOAuth && !req.OAuth.Device:
		way = server.AuthClientCredentials
	case wantsOAuth, stored.Auth == server.AuthOAuth:
		way = server.AuthOAuth
	case stored.Auth == server.AuthBearer && (!stored.Token.IsZero() || req.URL.IsZero()):
		way = server.AuthBearer
	}
	switch way {
	case "", server.AuthOAuth, server.AuthClientCredentials:
	case server.AuthNone, server.AuthBearer:
		if wantsOAuth {
			return "", fmt.Errorf("OAuth settings do not go with the authentication %q", way)
		}
	default:
		return "", problem.New(problem.Invalid, "unknown authentication").With(problem.Advise("choose auto, oauth, bearer, client-credentials or none").Set("auth", ""))
	}
	if way != server.AuthBearer && !req.Token.IsZero() {
		return "", fmt.Errorf("a bearer token does not go with the authentication %q", way)
	}
	return way, nil
}

func checkRemote(remote *server.Remote) error {
	if _, err := address.NewScope(remote.URL.Reveal(), remote.AllowPrivate); err != nil && !remote.HasLiveURL() { // That is checked at each start.
		return err
	}
	token, settings := remote.Token.Reveal(), remote.OAuth.Settings
	machine := remote.Auth == server.AuthClientCredentials
	switch {
	case remote.Auth == server.AuthBearer && token == "":
		return ErrNoToken
	case len(token) > maxTokenLength || !server.IsHeaderValue(token):
		return fmt.Errorf("the token must be one line of printable ASCII, at most %d KiB; look for curly quotes or invisible characters", maxTokenLength>>10)
	case machine && settings.Client.ID == "":
		return problem.New(problem.Invalid, "the client-credentials grant needs a client, and its secret or key").With(problem.Advise("give its id").Set("client_id", ""))
	case machine && settings.Client.Secret.IsZero() && settings.Client.Key.IsZero():
		return ErrNoClientSecret
	case !machine && remote.Auth == server.AuthOAuth && settings.TokenEndpoint != "":
		return problem.New(problem.Invalid, "a token endpoint is only for the client-credentials grant").With(
			problem.Advise("leave it out"), problem.Advise("forget a stored one").Set("reset_oauth", ""))
	}
	if err := server.CheckHeaders(remote.Headers); err != nil {
		return err
	}
	return settings.Check()
}
