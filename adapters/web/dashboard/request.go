package dashboard

import (
	"slices"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/toolgate/toolgate/adapters/web"
	"github.com/toolgate/toolgate/core/admin"
	"github.com/toolgate/toolgate/core/admin/accounts"
	"github.com/toolgate/toolgate/core/approval"
)

// A request is what every page knows of its request.
type request struct {
	c       echo.Context
	Caller  accounts.Caller
	failure *failure
}

// A link is an entry of the navigation.
type link struct {
	Label, Path, Icon string
	Who               admin.Audience
}

// An icon is the id of a symbol in icons.svg.
var navigation = []link{
	{"Overview", "/", "overview", admin.SignedIn},
	{"Approvals", "/approvals", "approvals", admin.Approvers},
	{"Marketplace", "/marketplace", "marketplace", admin.SignedIn},
	{"Servers", "/servers", "servers", admin.Admins},
	{"Tools", "/tools", "tools", admin.Admins},
	{"Agents", "/agents", "agents", admin.Admins},
	{"Events", "/events", "events", admin.Admins},
	{"Autopilot", "/autopilot", "autopilot", admin.Admins},
	{"Runs", "/runs", "runs", admin.Admins},
	{"Users", "/users", "users", admin.Admins},
	{"Tokens", "/tokens", "tokens", admin.Admins},
	{"Audit", "/audit", "audit", admin.Admins},
	{"Doctor", "/doctor", "doctor", admin.Admins},
}

// Admin reports whether the caller is an administrator.
func (v *request) Admin() bool { return admin.Admins.Includes(v.Caller) }

// Param returns a parameter of the address or the form.
func (v *request) Param(name string) string { return v.c.FormValue(name) }

// Navigation lists the sections that the caller may enter.
func (v *request) Navigation() []link {
	return slices.DeleteFunc(slices.Clone(navigation), func(l link) bool { return !l.Who.Includes(v.Caller) })
}

// Within reports whether the page is at a path or below it.
func (v *request) Within(path string) bool {
	return v.c.Path() == path || strings.HasPrefix(v.c.Path(), path+"/")
}

// Waiting counts the calls that wait for the caller. The inbox itself reports a fault.
func (v *request) Waiting() int {
	pending, _ := web.Call(v.c, admin.ApprovalList, admin.CardFilter{State: approval.Pending})
	return len(pending.Cards)
}

// Notice says what the last form did. The URL only selects one of these texts, so a link cannot put words on a page.
func (v *request) Notice() string {
	return map[string]string{
		"added":        "Added.",
		"saved":        "Saved.",
		"removed":      "Removed.",
		"revoked":      "Revoked.",
		"installed":    "Installed. The agent gets its tools when it next starts.",
		"existing":     "The agent has this server already, so nothing was changed. Give it a name to install a second one.",
		"connect":      "Installed. Connect it to finish.",
		"disconnected": "Disconnected. Its credentials are gone from the gateway.",
		"disabled":     "Disabled. Its clients lose its tools until it is enabled.",
		"enabled":      "Enabled.",
		"requested":    "Requested. A manager decides first, then an administrator.",
		"decided":      "Your decision is recorded.",
		"listed":       "The server has listed its tools.",
		"reset":        "The server's next listing will be taken as reviewed.",
		"password":     "The password is changed, and other sessions have ended.",
		"tested":       "A test notice was delivered.",
		"untold":       "Removed. The server could not be told; whatever it still sends is refused.",
		"retried":      "It works again.",
		"rotated":      "The secret is new. The old one works for 15 more minutes.",
		"paused":       "Paused. Its calls and runs are stopped.",
		"queued":       "Queued again. It starts when its rule or responsibility may start work.",
		"resumed":      "Resumed.",
		"shared":       "Shared. The agents get its tools when they next start.",
		"signed-out":   "You are signed out.",
	}[v.c.QueryParam("done")]
}
