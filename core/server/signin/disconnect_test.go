package signin_test

import (
	"testing"

	"github.com/toolgate/toolgate/core/admin/plan"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/signin"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/fixtures/fakes/fakeauth"
	"github.com/toolgate/toolgate/fixtures/fakes/fakemcp"
)

func (w *harness) disconnect(revoke bool) signin.Disconnection {
	w.Helper()
	done, err := w.connector.Disconnect(w.Context(), docs, revoke, "")
	w.ok(err)
	return done
}

func TestDisconnectDropsTheCredentialsAndRunningBridgesObey(t *testing.T) {
	w := newHarness(t, fakeauth.Options{})
	req := w.keyedServer()
	b := w.connected(req)
	equal(w, "result", w.disconnect(false), signin.Disconnection{Dropped: []string{"the bearer token", "the header X-Key"}})
	equal(w, "remote", w.stored().Remote, &server.Remote{URL: req.URL, Auth: server.AuthBearer})
	w.fails(b.call(t.Context(), "echo"), "is disconnected")
	w.fails(errOf(w.connect(signin.Request{})), "--token-stdin")
	w.connected(req)
	w.ok(b.call(t.Context(), "echo"))
}

func TestDisconnectDropsALocalServersValues(t *testing.T) {
	w := newHarness(t, fakeauth.Options{})
	w.put(server.Record{ID: docs, Status: server.Local, Command: &server.Command{Program: "cat", Env: []server.Variable{{Name: "KEY", Value: token}}}})
	equal(w, "dropped", w.disconnect(false).Dropped, []string{"the variable KEY"})
	equal(w, "command", w.stored().Command, &server.Command{Program: "cat"})
	equal(w, "audited as local", len(w.details("mcp_server_disconnected")), 1)
	equal(w, "audited as remote", w.details(audit.Disconnected), nil)
	equal(w, "status", w.stored().Status, server.Disconnected)
}

func TestDisconnectIsLocalUnlessRevocationIsAskedFor(t *testing.T) {
	for _, c := range []struct {
		revoke, offered bool
		want            signin.Revocation
		audited         []string
		stillWorks      bool
	}{
		{false, true, signin.LocalOnly, []string{"local_only_unknown_grant"}, true},
		{false, false, "", nil, true},
		{true, true, signin.Requested, []string{"requested"}, false},
		{true, false, signin.Unsupported, []string{"unsupported"}, true},
	} {
		var o fakeauth.Options
		if !c.offered {
			o.Endpoints = map[string]string{"revocation_endpoint": ""}
		}
		w := newHarness(t, o)
		grant := w.connected(signin.Request{}).dialled.Remote.OAuth.Grant
		equal(w, "revocation", w.disconnect(c.revoke).Revocation, c.want)
		equal(w, "audited", w.details(audit.OAuthRevocation), c.audited)
		equal(w, "secrets left", w.stored().Remote.OAuth.Secrets(), nil)
		equal(w, "the old token works", errOf(w.connect(signin.Request{Token: grant.Access})) == nil, c.stillWorks)
	}
}

func TestAFailedRevocationStillDisconnects(t *testing.T) {
	w := newHarness(t, fakeauth.Options{})
	w.connected(signin.Request{})
	w.Change(func(o *fakeauth.Options) { o.Outage = &fakeauth.Outage{Status: 503} })
	done, err := w.connector.Disconnect(t.Context(), docs, true, "")
	w.fails(err, "revocation", "503")
	equal(w, "revocation", done.Revocation, signin.Failed)
	equal(w, "status", w.stored().Status, server.Disconnected)
}

func TestDisconnectEndsPendingSignIns(t *testing.T) {
	w := newHarness(t, fakeauth.Options{})
	w.connected(signin.Request{})
	_, callback := w.consent(signin.Request{})
	w.disconnect(false)
	w.fails(errOf(w.paste(callback)), "unknown")
}

func TestDisconnectKeepsAClientOnlyWhereItIsNoCredential(t *testing.T) {
	for auth, want := range map[server.Auth]string{server.AuthOAuth: "s3cret", server.AuthClientCredentials: ""} {
		w := newHarness(t, fakeauth.Options{Clients: map[string]string{"mine": "s3cret"}})
		w.connected(signin.Request{Auth: auth, OAuth: own("mine", "s3cret")})
		w.disconnect(false)
		equal(w, "secret", w.stored().Remote.OAuth.Settings.Client.Secret.Reveal(), want)
		equal(w, "id", w.stored().Remote.OAuth.Settings.Client.ID, "mine")
	}
}

func TestAPlanToConnectOrDisconnectIsRefusedOnceTheServerHasChanged(t *testing.T) {
	w := newHarness(t, fakeauth.Options{})
	first := w.keyedServer()
	w.connected(first)
	elsewhere := signin.Request{ID: docs, URL: w.plainServer(fakemcp.Options{})}
	move, err := w.connector.PlanConnect(t.Context(), elsewhere)
	w.ok(err)
	drop, err := w.connector.PlanDisconnect(t.Context(), docs)
	w.ok(err)
	lost := []plan.Item{{Kind: plan.BearerToken}, {Kind: plan.Header, Name: "X-Key"}}
	equal(w, "deleted by the move", move.Deletes, lost)
	equal(w, "deleted by the disconnect", drop.Deletes, lost)

	w.connected(first)
	before := w.stored()
	elsewhere.Digest = move.Digest
	w.fails(errOf(w.connect(elsewhere)), "changed since its preview")
	_, err = w.connector.Disconnect(t.Context(), docs, false, drop.Digest)
	w.fails(err, "changed since its preview")
	equal(w, "record", w.stored(), before)
}
