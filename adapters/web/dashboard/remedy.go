package dashboard

import (
	"cmp"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/toolgate/toolgate/core/admin"
	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/problem"
)

// remedyLinks returns links to the pages where the caller can carry out an error's remedies.
func (v *request) remedyLinks(err error) []link { return v.LinksTo(problem.Remedies(err)).Remedies }

// sectionOf has the section of the navigation in which each action is carried out.
var sectionOf = map[problem.Action]string{
	problem.SearchRegistry: "/marketplace", problem.InstallServer: "/marketplace", problem.ImportServers: "/marketplace",
	problem.ListServers: "/servers", problem.AddServer: "/servers", problem.ConnectServer: "/servers",
	problem.DisconnectServer: "/servers", problem.UpgradeServer: "/servers", problem.ConfineServer: "/servers",
	problem.RemoveServer: "/servers", problem.ShareServer: "/servers", problem.UnshareServer: "/servers", problem.HandOverServer: "/servers",
	problem.ShowServer: "/servers", problem.ShowLog: "/servers", problem.ChangeServer: "/servers", problem.EnableServer: "/servers",
	problem.ListTools: "/tools", problem.ReviewTools: "/tools", problem.AskBefore: "/tools",
	problem.ListAgents: "/agents", problem.AddAgent: "/agents", problem.ResumeAgent: "/agents", problem.ApplyPolicy: "/agents",
	problem.SaveSkill: "/agents", problem.SetModelKey: "/agents", problem.RemoveModelKey: "/agents",
	problem.ListApprovals: "/approvals", problem.ShowApproval: "/approvals", problem.Approve: "/approvals",
	problem.ListGrants: "/approvals", problem.SetWebhook: "/approvals", problem.TestNotices: "/approvals",
	problem.DiscoverEvents: "/events", problem.ListSubscriptions: "/events", problem.RetrySubscription: "/events", problem.Unsubscribe: "/events",
	problem.Subscribe:          "/events",
	problem.ListAutopilotRules: "/autopilot", problem.ListResponsibilities: "/autopilot",
	problem.ListWork: "/autopilot", problem.RetryWork: "/autopilot", problem.ResumeResponsibility: "/autopilot", problem.ListRuns: "/runs",
	problem.ListUsers: "/users", problem.SetSSOSecret: "/users", problem.ListTokens: "/tokens", problem.CreateToken: "/tokens",
	problem.RevokeToken: "/tokens", problem.ShowRequest: "/marketplace",
	problem.ShowAudit: "/audit", problem.VerifyAudit: "/audit", problem.CheckHome: "/doctor",
}

// linkTo returns the link for a remedy. If no page carries it out, the link is zero, and for nobody.
func linkTo(remedy problem.Remedy) link {
	at := slices.IndexFunc(navigation, func(l link) bool { return l.Path == sectionOf[remedy.Action] })
	if at < 0 {
		return link{}
	}
	l := navigation[at]
	switch {
	case remedy.Action == problem.ReviewTools:
		l.Label, l.Path = "Reviews", "/tools/reviews"
	case remedy.Action == problem.ShowRequest:
		l.Label, l.Path = "Requests", "/marketplace/requests"
	case remedy.Action == problem.ApplyPolicy:
		l.Label, l.Path = "agent.toml", "/agents/"+url.PathEscape(remedy.Agent)+"/file"
	case remedy.Action == problem.SaveSkill && len(remedy.Args) > 0:
		l.Label, l.Path = "Skills", address(skillsPath(remedy.Agent), "add", remedy.Args[0])
	case remedy.Action == problem.SetModelKey, remedy.Action == problem.RemoveModelKey:
		l.Label, l.Path = "Model key", skillsPath(remedy.Agent)+"#model-key"
	case remedy.Action == problem.ResumeResponsibility, remedy.Action == problem.ListResponsibilities:
		l.Label, l.Path = "Responsibilities", responsibilitiesPath
	case l.Path == "/events" && remedy.Action != problem.DiscoverEvents && remedy.Action != problem.Subscribe && len(remedy.Args) > 0:
		l.Path += "#" + url.PathEscape(remedy.Args[0])
	case remedy.Action == problem.ListWork:
		l.Label, l.Path = "Queue", address(queuePath, "rule", strings.Join(remedy.Args, ""))
	case remedy.Action == problem.RetryWork:
		id, _ := strconv.Atoi(strings.Join(remedy.Args, ""))
		l.Label, l.Path = "Queue", address(queuePath, "before", strconv.Itoa(id+1)) // That work is then the first row.
	case remedy.Action == problem.SetWebhook, remedy.Action == problem.TestNotices:
		l.Label, l.Path, l.Who = "Notifications", "/approvals/webhook", admin.Admins
	case remedy.Action == problem.ImportServers:
		l.Label, l.Path = "Import", "/marketplace/import"
	case remedy.Action == problem.AddServer:
		l.Label, l.Path = "Add a command", address("/servers/add", "agent_id", remedy.Agent)
	case remedy.Action == problem.ConfineServer && len(remedy.Args) > 0:
		l.Label, l.Path = "the limits of "+remedy.Args[0], "/servers/"+url.PathEscape(cmp.Or(remedy.Agent, agent.Default))+"/"+url.PathEscape(remedy.Args[0])+"#limits"
	case l.Path == "/servers" && remedy.Agent != "" && len(remedy.Args) > 0:
		l.Label, l.Path = remedy.Args[0], "/servers/"+url.PathEscape(remedy.Agent)+"/"+url.PathEscape(remedy.Args[0])
	}
	return l
}
