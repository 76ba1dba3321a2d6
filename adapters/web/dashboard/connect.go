package dashboard

import (
	"cmp"
	"net/url"
	"slices"

	"github.com/labstack/echo/v4"

	"github.com/toolgate/toolgate/adapters/web"
	"github.com/toolgate/toolgate/core/admin"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/oauth"
	"github.com/toolgate/toolgate/core/store/secret"
)

func mountConnect(s section) {
	dialog, waiting := show("connect", loadConnect), show("connect-wait", readPending)
	s.get("/servers/connect", dialog)
	s.post("/servers/connect", ifStillShown(serverIn("name"), connect), dialog)
	s.post("/servers/connect/again", dialog, dialog)
	s.post("/servers/connect/paste", completeByPaste, waiting)
	s.post("/servers/connect/check", checkProgress, waiting)
}

// A connectForm has a Stored server if the address names one, to reconnect.
type connectForm struct {
	Agents agentChoice
	Stored admin.Remote
}

// Auth returns the way to sign in that the form starts with, which is the one that the server had.
// While its description still asks for values, those decide the way.
func (f connectForm) Auth() string {
	if f.Stored.Auth == "" || len(f.Stored.Inputs) > 0 {
		return "auto"
	}
	return string(f.Stored.Auth)
}

func loadConnect(c echo.Context) (page connectForm, err error) {
	if page.Agents, err = loadAgentNames(c); err != nil {
		return page, err
	}
	all, err := web.Call(c, admin.RemoteStatus, admin.AnyAgent{Agent: page.Agents.Chosen})
	if at := slices.IndexFunc(all.Servers, func(r admin.Remote) bool { return r.Name == c.QueryParam("server") }); at >= 0 {
		page.Stored = all.Servers[at]
	}
	return page, err
}

func connect(c echo.Context) error {
	serverURL, urlErr := formSecret(c, "url")
	headers, headersErr := pairs(c, "headers", ":")
	values, valuesErr := inputs(c, "env.")
	bearer, bearerErr := formSecret(c, "bearer")
	clientSecret, secretErr := formSecret(c, "client_secret")
	settings, settingsErr := readOAuthSettings(c)
	if err := cmp.Or(urlErr, headersErr, valuesErr, bearerErr, secretErr, settingsErr); err != nil {
		return err
	}
	if headers == nil && checked(c, "drop_headers") {
		headers = map[string]secret.Text{}
	}
	p := admin.Connect{
		Agent: c.FormValue("agent_id"), Name: formText(c, "name"), URL: serverURL, Auth: server.Auth(c.FormValue("auth")), RedirectOrigin: web.Origin(c),
		New:     c.QueryParam("server") == "",
		Headers: headers, ServerStream: new(checked(c, "server_stream")), AllowPrivate: words(c, "allow_private"), Env: values, ResetOAuth: checked(c, "reset_oauth"),
	}
	switch p.Auth { // A browser also sends the fields that this choice hides, so they are left out here.
	case server.AuthBearer:
		p.Bearer = bearer
	case server.AuthNone:
	default:
		p.ClientID, p.ClientSecret, p.OAuth = formText(c, "client_id"), clientSecret, settings
	}
	preview, err := web.Call(c, admin.RemoteConnectPreview, p)
	if err := cmp.Or(web.CheckResent(c), err); err != nil {
		return err
	}
	question := confirmation{Title: "Connect " + p.Name + " anew", Button: "Connect", Back: serverPath(p.Agent, p.Name), Plan: preview.Plan}
	return confirm(c, question, func(digest string) error {
		p.Digest = digest
		connection, err := web.Call(c, admin.RemoteConnect, p)
		return showConnection(c, connection, err)
	})
}

func readOAuthSettings(c echo.Context) (oauth.Settings, error) {
	resource, resourceErr := formSecret(c, "resource")
	audience, audienceErr := formSecret(c, "audience")
	return oauth.Settings{
		Scopes: words(c, "scopes"), Device: checked(c, "device"), Client: oauth.Client{Method: oauth.Method(c.FormValue("client_auth"))},
		Preset: oauth.Preset(c.FormValue("preset")), Issuer: formText(c, "issuer"), Resource: resource, Audience: audience,
		TokenEndpoint: formText(c, "token_endpoint"), Redirect: formText(c, "redirect"),
		AssumeS256: checked(c, "assume_s256"), UseIDToken: checked(c, "use_id_token"), NoOfflineAccess: checked(c, "no_offline_access"),
	}, cmp.Or(resourceErr, audienceErr)
}

// A pendingSignIn waits for a person. It keeps what was typed into the dialog, for another try.
type pendingSignIn struct {
	admin.Connection
	// Typed holds the dialog's fields as a query, with each secret sealed. Stored is the server's name if it is being reconnected.
	Typed, Stored string
}

// Carried returns the dialog's fields.
func (p pendingSignIn) Carried() url.Values {
	values, _ := url.ParseQuery(p.Typed) // A field that was damaged on the way is left out.
	return values
}

func showConnection(c echo.Context, connection admin.Connection, err error) error {
	switch {
	case err != nil:
		return err
	case connection.Status == admin.Pending:
		typed := repeatForm(c, web.CSRFField, web.NonceField, web.DigestField).Carried.Encode()
		return render(c, "connect-wait", pendingSignIn{connection, typed, c.QueryParam("server")})
	}
	return render(c, "connect-done", connection)
}

// readPending reads what the waiting dialog's forms carry along.
func readPending(c echo.Context) (pendingSignIn, error) {
	return pendingSignIn{admin.Connection{
		Agent: c.FormValue("agent_id"), Name: c.FormValue("name"), Status: admin.Pending, Ticket: c.FormValue("ticket"), Paste: checked(c, "paste"),
		AuthorizeURL: c.FormValue("authorize_url"), RedirectURI: c.FormValue("redirect_uri"), UserCode: c.FormValue("user_code"),
	}, c.FormValue("typed"), c.FormValue("stored")}, nil
}

func completeByPaste(c echo.Context) error {
	pasted, err := formSecret(c, "url")
	if err != nil {
		return err
	}
	connection, err := web.Call(c, admin.RemoteComplete, admin.CallbackAddress{URL: pasted})
	return showConnection(c, connection, err)
}

func checkProgress(c echo.Context) error {
	connection, err := web.Call(c, admin.RemoteProgress, admin.Progress{Ticket: c.FormValue("ticket"), Wait: checked(c, "user_code")})
	if err == nil && connection.Status == admin.Pending {
		return show("connect-wait", readPending)(c)
	}
	return showConnection(c, connection, err)
}
