package dashboard

import (
	"cmp"

	"github.com/labstack/echo/v4"

	"github.com/toolgate/toolgate/adapters/web"
	"github.com/toolgate/toolgate/core/admin"
	"github.com/toolgate/toolgate/core/admin/accounts"
)

func mountAgents(s section) {
	page := show("agents", loadAgents)
	s.get("/agents", page)
	s.post("/agents", addAgent, page)
	s.post("/agents/:agent/approvers", setApprovers, page)
	s.post("/agents/:agent/pause", switchAgent(admin.AgentPause, "paused"), page)
	s.post("/agents/:agent/resume", switchAgent(admin.AgentResume, "resumed"), page)
	s.post("/agents/:agent/remove", removeAgent, page)

	editor := show("agent-file", loadAgentFile)
	s.get("/agents/:agent/file", editor)
	s.post("/agents/:agent/file", saveAgentFile, editor)
}

// agents is whom a form may be for, and whom it is for at first.
type agents struct {
	Names  []string
	Chosen string
}

func loadAgentNames(c echo.Context) (agents, error) {
	names, err := web.Call(c, admin.AgentNames, admin.None{})
	if err != nil {
		return agents{}, err
	}
	return agents{names.Agents, cmp.Or(c.FormValue("agent_id"), names.Agents[0])}, nil
}

type agentList struct {
	admin.Agents
	// Candidates are the users who decide only where they are named.
	Candidates []string
}

func loadAgents(c echo.Context) (page agentList, err error) {
	page.Agents, err = web.Call(c, admin.AgentList, admin.None{})
	all, usersErr := web.Call(c, admin.UserList, admin.None{})
	for _, user := range all.Users {
		if user.Role != accounts.Admin {
			page.Candidates = append(page.Candidates, user.Name)
		}
	}
	return page, cmp.Or(err, usersErr)
}

func addAgent(c echo.Context) error {
	_, err := web.Call(c, admin.AgentAdd, admin.NewAgent{Agent: typed(c, "agent_id"), Workspace: typed(c, "workspace")})
	return then(c, err, "/agents", "done", "added")
}

func setApprovers(c echo.Context) error {
	_, err := web.Call(c, admin.SetApprovers, admin.NamedApprovers{Agent: c.Param("agent"), Users: several(c, "users")})
	return then(c, err, "/agents", "done", "saved")
}

func switchAgent(method *admin.Method[admin.OfAgent, admin.PauseResult], done string) echo.HandlerFunc {
	return func(c echo.Context) error {
		_, err := web.Call(c, method, admin.OfAgent{Agent: c.Param("agent")})
		return then(c, err, "/agents", "done", done)
	}
}

func removeAgent(c echo.Context) error {
	named := admin.OfAgent{Agent: c.Param("agent")}
	planned, err := web.Call(c, admin.AgentRemovePreview, named)
	if err != nil {
		return err
	}
	remove := func(digest string) error {
		result, err := web.Call(c, admin.AgentRemove, admin.RemoveAgent{OfAgent: named, Digest: digest})
		if err == nil && result.Data != "" {
			return render(c, "removed", removed{Name: named.Agent, Data: []string{result.Data}, Back: "/agents"})
		}
		return then(c, err, "/agents", "done", "removed")
	}
	if len(planned.Deletes) == 1 { // The form has already named the agent itself.
		return remove(planned.Digest)
	}
	return confirm(c, confirmation{Title: "Remove " + named.Agent + "?", Button: "Remove " + named.Agent, Back: "/agents", Plan: planned}, remove)
}
