package dashboard

import (
	"slices"

	"github.com/labstack/echo/v4"

	"github.com/toolgate/toolgate/adapters/web"
	"github.com/toolgate/toolgate/core/admin"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/registry/install"
	"github.com/toolgate/toolgate/core/server"
)

func mountMarketplace(s section) {
	installPage, requestsPage := show("install", loadInstall), answer("requests", admin.RequestList, admin.None{})
	s.get("/marketplace", show("marketplace", loadMarketplace))
	s.get("/marketplace/install", installPage)
	s.post("/marketplace/install", installServer, installPage)
	s.get("/marketplace/requests", requestsPage)
	section{s.server, admin.Managers}.post("/marketplace/requests", decideRequest, requestsPage)
}

type marketplace struct {
	Query     string
	Catalogue []admin.CatalogueEntry
	admin.SearchResults
}

func loadMarketplace(c echo.Context) (page marketplace, err error) {
	if page.Query = typed(c, "q"); page.Query == "" {
		catalogue, err := web.Call(c, admin.Catalogue, admin.None{})
		return marketplace{Catalogue: catalogue.Servers}, err
	}
	if page.SearchResults, err = web.Call(c, admin.RegistrySearch, admin.Search{Query: page.Query, Cursor: c.QueryParam("cursor")}); err != nil {
		page.Problem = err.Error() // The page is still shown, with its search field.
	}
	return page, nil
}

type installForm struct {
	admin.InstallPreview
	Agents agents
}

// Way is the way that the preview is of.
func (f installForm) Way() admin.Way { return f.Ways[f.Choice-1] }

// Number counts a way as [admin.Install] does.
func (installForm) Number(index int) int { return index + 1 }

func wanted(c echo.Context, agent string) admin.Install {
	return admin.Install{Name: c.QueryParam("name"), Version: c.QueryParam("version"), Choice: number(c, "choice"), Agent: agent}
}

// loadInstall previews for the first agent that can take the server, so that an agent with broken settings
// does not hide the form.
func loadInstall(c echo.Context) (page installForm, err error) {
	if page.Agents, err = loadAgentNames(c); err != nil {
		return page, err
	}
	for _, agent := range append([]string{page.Agents.Chosen}, page.Agents.Names...) {
		page.Agents.Chosen = agent
		if page.InstallPreview, err = web.Call(c, admin.RegistryPreview, wanted(c, agent)); err == nil || problem.FieldOf(err) == "name" {
			break
		}
	}
	return page, err
}

func installServer(c echo.Context) (err error) {
	order := wanted(c, c.FormValue("agent_id"))
	order.ServerName, order.NoProbe, order.Limits, order.Digest = typed(c, "server_name"), checked(c, "no_probe"), readLimits(c), c.FormValue("digest")
	if order.Env, err = inputs(c, "env."); err != nil {
		return err
	}
	if !admin.Admins.Includes(web.Caller(c)) {
		return requestServer(c, order.Request())
	}
	switch done, err := web.Call(c, admin.RegistryInstall, order); {
	case err != nil:
		return err
	case done.Existing:
		return then(c, nil, serverPath(done.Server.Agent, done.Server.Name), "done", "existing")
	case done.Server.Status == server.Disconnected:
		return then(c, nil, "/servers/connect", "agent_id", done.Server.Agent, "server", done.Server.Name, "done", "connect")
	default:
		return then(c, nil, serverPath(done.Server.Agent, done.Server.Name), "done", "installed")
	}
}

func decideRequest(c echo.Context) error {
	_, err := web.Call(c, admin.RequestDecide, admin.RequestDecision{
		ID: c.FormValue("id"), Approve: new(checked(c, "approve")), Reason: typed(c, "reason"), NoProbe: checked(c, "no_probe"),
	})
	return then(c, err, "/marketplace/requests", "done", "decided")
}

type requestReview struct {
	install.Review
	repeatedForm
}

// requestServer shows what approvers will see, and files the request once the requester has seen that.
// Unmarking a secret reveals more, so the preview is then shown again first.
func requestServer(c echo.Context, p admin.RequestParams) error {
	p.Secret = several(c, "secret")
	unmarked := slices.ContainsFunc(several(c, "was_secret"), func(name string) bool { return !slices.Contains(p.Secret, name) })
	if checked(c, "send") && !unmarked {
		_, err := web.Call(c, admin.InstallRequest, p)
		if err == nil {
			return then(c, nil, "/marketplace/requests", "done", "requested")
		}
		c.Set(failureKey, &failure{err: err})
	}
	review, err := web.Call(c, admin.RequestPreview, p)
	if err != nil {
		return err
	}
	return render(c, "request-review", requestReview{review, repeatForm(c, "secret", "was_secret", "send")})
}
