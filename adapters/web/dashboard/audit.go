package dashboard

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/toolgate/toolgate/adapters/web"
	"github.com/toolgate/toolgate/core/admin"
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

// Label returns an event's name in plain words.
func (auditLog) Label(event audit.Event) string { return eventLabel(event) }

func eventLabel(event audit.Event) string {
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
