package dashboard

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/toolgate/toolgate/adapters/web"
	"github.com/toolgate/toolgate/core/admin"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/store/audit"
)

const auditPage = 50

// Verifying reads the whole log, so it is a page of its own, which the script loads into the other.
func mountAudit(s section) {
	s.get("/audit", showFormOnError(show("audit", loadAudit), show("audit", loadAuditForm)))
	s.get("/audit/verify", showResult("audit-verify", admin.AuditVerify, admin.None{}))
}

type auditLog struct {
	admin.Records
	Newer, Older string
	Filtered     bool
	// Kept has the ids of the approval requests that still have a page.
	Kept map[string]bool
}

// Events returns the choices of the filter by event.
func (auditLog) Events() (events []option) {
	for _, event := range audit.Events() {
		events = append(events, option{string(event), eventLabel(event)})
	}
	slices.SortFunc(events, func(a, b option) int { return strings.Compare(a.Label, b.Label) })
	return events
}

// An auditRow is a record as the page shows it.
type auditRow struct {
	audit.Record
	Label string
	// asked is the method that was asked for, also where the label stands for it.
	asked string
	// verdictSet is the verdict that a change to the rules sets, which is no verdict on anything yet.
	verdictSet string
	// Failed is set for a change that failed, and for the record that asked for it.
	Failed bool
}

// Rows returns the records in plain words, newest first.
func (l auditLog) Rows() (rows []auditRow) {
	failures := map[audit.Record]int{}
	for i, record := range l.Records.Records {
		if repeatsRefusal(record, l.Records.Records[i+1:]) {
			continue
		}
		row, change := auditRow{Record: record, Label: eventLabel(record.Event), asked: record.Method}, record
		change.Time, change.Event = time.Time{}, ""
		if words := methodWords[record.Method]; words != "" && (record.Event == audit.MethodCalled || record.Event == audit.MethodFailed) {
			row.Label, row.Method = "asked to "+words, ""
			if record.Event == audit.MethodFailed {
				row.Label = "failed to " + words
			}
		}
		if row.Verdict = record.ShownVerdict(); record.SetsVerdict() && new(policy.Verdict).UnmarshalText([]byte(record.Verdict)) == nil {
			row.Verdict, row.verdictSet = "", record.Verdict
		}
		switch {
		case record.Unsent():
			row.Label = "tool call not sent"
		case record.Before != "" && record.Server != "":
			row.Label = "server replaced"
		case record.Event == audit.MethodRefused:
			row.Label, row.Failed, row.Method = refusalLabel(record), true, ""
		case record.Event == audit.MethodFailed:
			row.Failed = true
			failures[change]++
		case record.Event == audit.MethodCalled && failures[change] > 0:
			row.Failed = true
			failures[change]--
		}
		rows = append(rows, row)
	}
	return rows
}

// repeatsRefusal reports whether a record only says that a call by hand has failed, where one of the
// earlier records, which are newest first, says why it was refused.
func repeatsRefusal(record audit.Record, earlier []audit.Record) bool {
	if record.Event != audit.MethodFailed || record.Method != admin.ToolCall.Name() {
		return false
	}
	at := slices.IndexFunc(earlier, func(r audit.Record) bool {
		return r.Agent == record.Agent && r.Server == record.Server && r.By == record.By && (r.IsCall() || r.Method == record.Method)
	})
	return at >= 0 && earlier[at].Event == audit.ToolRefused
}

// refusalLabel says what was refused, and why.
func refusalLabel(record audit.Record) string {
	tried := "tried to " + cmp.Or(methodWords[record.Method], methodWords[methodOfRoute[record.Method]], "send a form")
	if record.Rule == "role" {
		return tried + " without the role for it"
	}
	return tried + " from an outdated page or plan"
}

func eventLabel(event audit.Event) string {
	if event == audit.MethodRefused {
		return "change refused"
	}
	if event == audit.MethodCalled {
		return "change asked for"
	}
	if event == audit.MethodFailed {
		return "change failed"
	}
	return plainWords(strings.Replace(string(event), "remote_mcp_", "remote_server_", 1))
}

func loadAuditForm(echo.Context) (auditLog, error) { return auditLog{Filtered: true}, nil }

func loadAudit(c echo.Context) (page auditLog, err error) {
	filter := admin.AuditFilter{Offset: number(c, "offset"), Limit: auditPage, AuditConditions: admin.AuditConditions{
		Agent: formText(c, "agent_id"), Server: formText(c, "server"), Tool: formText(c, "tool"), Event: audit.Event(formText(c, "event")),
		Verdict: formText(c, "verdict"), Person: formText(c, "person"), Since: formText(c, "since"), Until: formText(c, "until"),
	}}
	page.Filtered = filter.AuditConditions != admin.AuditConditions{}
	// Dates are read in the zone in which the page shows times: the browser's, or UTC without the script.
	if filter.Zone, err = time.LoadLocation(c.QueryParam("zone")); err != nil {
		filter.Zone = time.UTC
	}
	from := func(offset int) string {
		query := maps.Clone(c.QueryParams())
		query.Set("offset", strconv.Itoa(max(0, offset)))
		return "/audit?" + query.Encode()
	}
	page.Records, err = web.Call(c, admin.AuditList, filter)
	cards, _ := web.Call(c, admin.ApprovalList, admin.CardFilter{}) // The log can be read while the approvals cannot.
	page.Kept = map[string]bool{}
	for _, card := range cards.Cards {
		page.Kept[card.ID] = true
	}
	if filter.Offset > 0 {
		page.Newer = from(filter.Offset - auditPage)
	}
	if page.More {
		page.Older = from(filter.Offset + auditPage)
	}
	return page, err
}

// methodWords says what each method that changes something does. The words follow "asked to".
var methodWords = map[string]string{
	"account.change_password":    "change their own password",
	"agents.add":                 "add an agent",
	"agents.pause":               "pause an agent",
	"agents.remove":              "remove an agent",
	"agents.resume":              "resume an agent",
	"approvals.decide":           "decide an approval request",
	"approvals.revoke":           "revoke a standing approval",
	"approvals.set_approvers":    "set an agent's approvers",
	"approvals.set_webhook":      "set where notices go",
	"approvals.test_webhook":     "send a test notice",
	"autopilot.add":              "add an autopilot rule",
	"autopilot.pause":            "pause or resume an autopilot rule",
	"autopilot.remove":           "remove an autopilot rule",
	"autopilot.retry":            "retry autopilot work",
	"backup.restore":             "restore a backup",
	"backup.write":               "write a backup",
	"bridges.forget":             "forget a bridge's sign-in",
	"keys.add":                   "add a key",
	"keys.rotate":                "rotate the key",
	"mcp.events_retry":           "retry a subscription",
	"mcp.events_rotate":          "rotate a subscription's secret",
	"mcp.events_subscribe":       "subscribe to events",
	"mcp.events_unsubscribe":     "end a subscription",
	"mcp.import.install":         "import servers",
	"mcp.install_request":        "request a server",
	"mcp.install_request.decide": "decide a request for a server",
	"mcp.registry_install":       "install a server",
	"mcp.remote_complete":        "complete a server's sign-in",
	"mcp.remote_connect":         "connect a server",
	"mcp.remote_disconnect":      "disconnect a server",
	"model_key.remove":           "remove a model's key",
	"model_key.set":              "store a model's key",
	"policy.replace_file":        "replace an agent's settings",
	"policy.set_effect":          "set a tool's effect",
	"policy.set_rule":            "set a rule",
	"policy.trust":               "set whether a server is trusted",
	"responsibilities.add":       "add a responsibility",
	"responsibilities.pause":     "pause or resume a responsibility",
	"responsibilities.remove":    "remove a responsibility",
	"runs.start":                 "start a run",
	"runs.stop":                  "stop a run",
	"servers.add":                "add a local server",
	"servers.confine":            "set a server's limits",
	"servers.connect":            "connect a server",
	"servers.disable":            "disable a server",
	"servers.enable":             "enable a server",
	"servers.hand_over":          "hand a server over",
	"servers.remove":             "remove a server",
	"servers.set":                "change a server",
	"servers.share":              "share a server",
	"servers.unshare":            "stop sharing a server",
	"servers.upgrade":            "upgrade a server",
	"setup.apply":                "set up a client",
	"setup.backups":              "write out the backups of a client's entries",
	"setup.undo":                 "undo a client's setup",
	"skills.remove":              "remove a skill",
	"skills.save":                "save a skill",
	"tokens.create":              "create a token",
	"tokens.revoke":              "revoke a token",
	"tools.call":                 "call a tool by hand",
	"tools.refresh":              "refresh a server's tools",
	"tools.reset_pins":           "reset the pins of tools",
	"tools.review":               "review changed tools",
	"tools.review_by_name":       "review changed tools",
	"users.add":                  "add a user",
	"users.remove":               "remove a user",
	"users.set_password":         "set a user's password",
	"users.set_role":             "change a user's role",
	"users.set_sso_secret":       "set the single sign-on secret",
}

// methodOfRoute has the method that each form asks for, since a form that a page refuses is recorded by its route.
var methodOfRoute = map[string]string{
	"/agents":                            "agents.add",
	"/agents/:agent/approvers":           "approvals.set_approvers",
	"/agents/:agent/file":                "policy.replace_file",
	"/agents/:agent/model-key":           "model_key.set",
	"/agents/:agent/model-key/remove":    "model_key.remove",
	"/agents/:agent/pause":               "agents.pause",
	"/agents/:agent/remove":              "agents.remove",
	"/agents/:agent/resume":              "agents.resume",
	"/agents/:agent/skills":              "skills.save",
	"/agents/:agent/skills/remove":       "skills.remove",
	"/approvals/:id":                     "approvals.decide",
	"/approvals/revoke":                  "approvals.revoke",
	"/approvals/webhook":                 "approvals.set_webhook",
	"/approvals/webhook/remove":          "approvals.set_webhook",
	"/approvals/webhook/test":            "approvals.test_webhook",
	"/autopilot/add":                     "autopilot.add",
	"/autopilot/pause":                   "autopilot.pause",
	"/autopilot/remove":                  "autopilot.remove",
	"/autopilot/responsibilities/add":    "responsibilities.add",
	"/autopilot/responsibilities/pause":  "responsibilities.pause",
	"/autopilot/responsibilities/remove": "responsibilities.remove",
	"/autopilot/work/retry":              "autopilot.retry",
	"/events/discover":                   "mcp.events_subscribe",
	"/events/retry":                      "mcp.events_retry",
	"/events/rotate":                     "mcp.events_rotate",
	"/events/trust":                      "policy.trust",
	"/events/unsubscribe":                "mcp.events_unsubscribe",
	"/marketplace/import":                "mcp.import.install",
	"/marketplace/import/request":        "mcp.install_request",
	"/marketplace/install":               "mcp.registry_install",
	"/runs/:id":                          "runs.stop",
	"/servers/:agent/:name/confine":      "servers.confine",
	"/servers/:agent/:name/disconnect":   "mcp.remote_disconnect",
	"/servers/:agent/:name/disable":      "servers.disable",
	"/servers/:agent/:name/enable":       "servers.enable",
	"/servers/:agent/:name/everywhere":   "servers.set",
	"/servers/:agent/:name/set":          "servers.set",
	"/servers/:agent/:name/handover":     "servers.hand_over",
	"/servers/:agent/:name/remove":       "servers.remove",
	"/servers/:agent/:name/share":        "servers.share",
	"/servers/:agent/:name/unshare":      "servers.unshare",
	"/servers/:agent/:name/upgrade":      "servers.upgrade",
	"/servers/add":                       "servers.add",
	"/servers/connect":                   "servers.connect",
	"/servers/connect/again":             "servers.connect",
	"/servers/connect/paste":             "mcp.remote_complete",
	"/tokens":                            "tokens.create",
	"/tokens/revoke":                     "tokens.revoke",
	"/tools/effect":                      "policy.set_effect",
	"/tools/refresh":                     "tools.refresh",
	"/tools/reset":                       "tools.reset_pins",
	"/tools/reviews":                     "tools.review",
	"/tools/rule":                        "policy.set_rule",
	"/tools/trust":                       "policy.trust",
	"/tools/try":                         "tools.call",
	"/users":                             "users.add",
	"/users/password":                    "users.set_password",
	"/users/remove":                      "users.remove",
	"/users/role":                        "users.set_role",
	"/users/sso":                         "users.set_sso_secret",
}
