package dashboard

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/toolgate/toolgate/adapters/web"
	"github.com/toolgate/toolgate/core/admin"
	"github.com/toolgate/toolgate/core/admin/plan"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/secret"
)

func mountServers(s section) {
	addPage, serverPage, updatesPage := show("server-add", loadAgentNames), show("server", loadServer), showResult("updates", admin.ServerOutdated, admin.AnyAgent{})
	s.get("/servers", showResult("servers", admin.ServerList, admin.AnyAgent{}))
	s.get("/servers/add", addPage)
	s.post("/servers/add", addServer, addPage)
	s.get("/servers/updates", updatesPage)
	s.get("/servers/:agent/:name", serverPage)
	s.post("/servers/:agent/:name/disconnect", disconnect, serverPage)
	s.post("/servers/:agent/:name/confine", ifStillShown(namedServer, confineServer), serverPage)
	s.post("/servers/:agent/:name/set", ifStillShown(namedServer, changeServer), serverPage)
	s.post("/servers/:agent/:name/everywhere", ifStillShown(namedServer, offerEverywhere), serverPage)
	s.post("/servers/:agent/:name/disable", switchServer(admin.ServerDisable, "disabled"), serverPage)
	s.post("/servers/:agent/:name/enable", ifStillShown(namedServer, switchServer(admin.ServerEnable, "enabled")), serverPage)
	s.post("/servers/:agent/:name/share", ifStillShown(namedServer, shareServer), serverPage)
	s.post("/servers/:agent/:name/unshare", ifStillShown(namedServer, unshareServer), serverPage)
	s.post("/servers/:agent/:name/handover", ifStillShown(namedServer, handOverServer), serverPage)
	s.post("/servers/:agent/:name/remove", removeServer, serverPage)
	s.post("/servers/:agent/:name/upgrade", ifStillShown(namedServer, upgrade), updatesPage)
}

func serverPath(agent, name string) string {
	return "/servers/" + url.PathEscape(agent) + "/" + url.PathEscape(name)
}

func namedServer(c echo.Context) admin.OfServer {
	return admin.OfServer{Agent: c.Param("agent"), Name: c.Param("name")}
}

// shownLogLines is how much of a server's log its page has.
const shownLogLines = 200

type serverDetail struct {
	admin.ServerDetails
	Log admin.ServerLog
	// Others are the agents that it could be shared with.
	Others []string
	// Disconnect and Removal are the plans of those two forms, where they can be used.
	Disconnect, Removal plan.Plan
}

// LogText returns the log with its times in UTC.
func (d serverDetail) LogText() string {
	var text strings.Builder
	for _, line := range d.Log.Entries {
		text.WriteString(line.In(time.UTC) + "\n")
	}
	return text.String()
}

func loadServer(c echo.Context) (page serverDetail, err error) {
	named := namedServer(c)
	page.ServerDetails, err = web.Call(c, admin.ServerShow, named)
	if code := problem.CodeOf(err); code == problem.NotFound || code == problem.Invalid {
		return page, echo.NewHTTPError(http.StatusNotFound, "that agent has no such server; it may have been removed")
	} else if err != nil {
		return page, err
	}
	page.Log, err = web.Call(c, admin.ServerLogs, admin.LogQuery{OfServer: named, Limit: shownLogLines})
	names, unlisted := web.Call(c, admin.AgentNames, admin.None{})
	page.Others = slices.DeleteFunc(names.Agents, func(name string) bool { return name == named.Agent || slices.Contains(page.SharedWith, name) })
	err = cmp.Or(err, unlisted)
	if err == nil && page.Host != "" && page.Owner == "" {
		page.Disconnect, err = web.Call(c, admin.RemoteDisconnectPreview, admin.Disconnect{OfServer: named})
	}
	if err == nil && len(page.SharedWith) == 0 {
		page.Removal, err = web.Call(c, admin.ServerRemovePreview, named)
	}
	return page, err
}

func changeServer(c echo.Context) (err error) {
	edit := server.Edit{Part: server.Part(c.FormValue("part")), Action: server.EditAction(c.FormValue("change")), Secret: checked(c, "secret")}
	if subject := formText(c, "subject"); edit.Part != server.ArgumentPart {
		edit.Name = subject
	} else if edit.Number = number(c, "subject"); edit.Number < 1 && (subject != "" || edit.Action != server.Insert) {
		return problem.InField("subject", errors.New("give the argument's number"))
	}
	if edit.Value, err = formSecret(c, "new_value"); err != nil {
		return err
	} else if edit.Value.IsZero() && edit.Action != server.Remove {
		return problem.InField("new_value", errors.New("give the value"))
	}
	p := admin.ServerChange{OfServer: namedServer(c), Edits: []server.Edit{edit}, NoProbe: checked(c, "no_probe")}
	return confirmCall(c, confirmation{Title: "Change " + p.Name + "?", Button: "Change " + p.Name, Back: serverPath(p.Agent, p.Name)}, admin.ServerSet, p, "saved")
}

func offerEverywhere(c echo.Context) error {
	p := admin.ServerChange{OfServer: namedServer(c), Everywhere: true}
	_, err := web.Call(c, admin.ServerSet, p)
	return redirect(c, err, serverPath(p.Agent, p.Name), "done", "saved")
}

func switchServer(method *admin.Method[admin.OfServer, admin.Switched], done string) echo.HandlerFunc {
	return func(c echo.Context) error {
		named := namedServer(c)
		_, err := web.Call(c, method, named)
		return redirect(c, err, serverPath(named.Agent, named.Name), "done", done)
	}
}

func shareServer(c echo.Context) error {
	named := namedServer(c)
	_, err := web.Call(c, admin.ServerShare, admin.Share{OfServer: named, With: formValues(c, "with")})
	return redirect(c, err, serverPath(named.Agent, named.Name), "done", "shared")
}

func unshareServer(c echo.Context) error {
	named := namedServer(c)
	p, back := admin.Unshare{Share: admin.Share{OfServer: named, With: formValues(c, "with")}}, serverPath(named.Agent, named.Name)
	planned, err := web.Call(c, admin.ServerUnsharePreview, p)
	if err != nil {
		return err
	}
	question := confirmation{Title: "Stop sharing " + named.Name, Button: "Take " + named.Name + " away", Back: back, Plan: planned}
	return confirm(c, question, func(digest string) error {
		p.Digest = digest
		_, err := web.Call(c, admin.ServerUnshare, p)
		return redirect(c, err, back, "done", "saved")
	})
}

func handOverServer(c echo.Context) error {
	p := admin.HandOver{OfServer: namedServer(c), To: c.FormValue("to")}
	_, err := web.Call(c, admin.ServerHandOver, p)
	return redirect(c, err, serverPath(p.To, p.Name), "done", "saved")
}

func addServer(c echo.Context) (err error) {
	p := admin.NewServer{
		OfServer: admin.OfServer{Agent: c.FormValue("agent_id"), Name: formText(c, "name")},
		Command:  formText(c, "command"), Dir: formText(c, "dir"), NoProbe: checked(c, "no_probe"), Limits: readLimits(c),
	}
	args, err := formSecret(c, "args")
	if err != nil {
		return err
	}
	for _, arg := range lines(args.Reveal()) {
		p.Args = append(p.Args, secret.New(arg))
	}
	if p.Env, err = pairs(c, "env", "="); err != nil {
		return err
	}
	preview, err := web.Call(c, admin.ServerAddPreview, p)
	if err != nil {
		return err
	}
	question := confirmation{Title: p.Agent + " already has a server " + p.Name, Button: "Replace " + p.Name, Back: "/servers", Plan: preview.Plan}
	return confirm(c, question, func(digest string) error {
		p.Digest = digest
		_, err := web.Call(c, admin.ServerAdd, p)
		return redirect(c, err, serverPath(p.Agent, p.Name), "done", "installed")
	})
}

type disconnected struct {
	admin.OfServer
	admin.Disconnected
}

func disconnect(c echo.Context) error {
	named := namedServer(c)
	done, err := web.Call(c, admin.RemoteDisconnect, admin.Disconnect{OfServer: named, Revoke: checked(c, "revoke"), Digest: c.FormValue("digest")})
	if err == nil && checked(c, "revoke") { // The grant may still be live at the provider.
		return render(c, "disconnected", disconnected{named, done})
	}
	return redirect(c, err, serverPath(named.Agent, named.Name), "done", "disconnected")
}

// removed is a server or an agent whose data stays.
type removed struct {
	Name string
	Data []string
	Back string
}

func removeServer(c echo.Context) error {
	named := namedServer(c)
	result, err := web.Call(c, admin.ServerRemove, admin.RemoveServer{OfServer: named, Digest: c.FormValue("digest")})
	if err == nil && len(result.Data) > 0 {
		return render(c, "removed", removed{Name: named.Name, Data: result.Data, Back: "/servers"})
	}
	return redirect(c, err, "/servers", "done", "removed")
}

type upgraded struct {
	admin.Upgraded
	Saved bool
	// Env is sealed.
	Env string
}

func upgrade(c echo.Context) error {
	named := namedServer(c)
	values, err := pairs(c, "env", "=")
	if err != nil {
		return err
	}
	p := admin.Upgrade{OfServer: named, Version: c.FormValue("version"), Digest: c.FormValue("digest"), Env: values, DryRun: !checked(c, "save")}
	done, err := web.Call(c, admin.ServerUpgrade, p)
	if err != nil {
		return err
	}
	env, _ := formSecret(c, "env") // pairs has already read it without an error.
	return render(c, "upgrade", upgraded{done, !p.DryRun, web.Seal(c, env)})
}

// limitFields are the fields of a form that say what a local server may reach.
type limitFields struct {
	Form   form
	Limits server.Limits
}

// LimitFields returns those fields for a server that has these limits, or for a new one.
func (f form) LimitFields(current ...server.Limits) limitFields {
	return limitFields{f, append(current, server.Limits{})[0]}
}

// Plan is the plan for saving other limits.
func (l limitFields) Plan() plan.Plan { return plan.ForLimits(l.Limits) }

// Project is the value of the field of that name.
func (l limitFields) Project() string {
	if l.Limits.Project == nil {
		return ""
	}
	return strconv.FormatBool(*l.Limits.Project)
}

func readLimits(c echo.Context) server.Limits {
	limits := server.Limits{
		Folders: lines(c.FormValue("folders")), ReadFolders: lines(c.FormValue("read_folders")), AllowHosts: lines(c.FormValue("allow_hosts")),
		NoNetwork: checked(c, "no_network"), Unconfined: checked(c, "unconfined"),
	}
	if project, err := strconv.ParseBool(c.FormValue("project")); err == nil {
		limits.Project = &project
	}
	return limits
}

func confineServer(c echo.Context) error {
	named := namedServer(c)
	p := admin.Confine{OfServer: named, Limits: readLimits(c), Add: checked(c, "add"), NoProbe: checked(c, "no_probe")}
	page := serverPath(named.Agent, named.Name)
	save := func(string) error {
		_, err := web.Call(c, admin.ServerConfine, p)
		return redirect(c, err, page, "done", "saved")
	}
	// The form shows what the server loses, so only a plan that goes beyond the form needs a question.
	planned, err := web.Call(c, admin.ServerConfinePreview, p)
	if err != nil || !planned.Extends(cmp.Or(c.FormValue("digest"), plan.BaseDigest(planned.Digest))) {
		return save("") // It refuses a mistake and a stale form.
	}
	return confirm(c, confirmation{Title: "Let " + named.Name + " reach more?", Button: "Save the limits", Back: page, Plan: planned}, save)
}
