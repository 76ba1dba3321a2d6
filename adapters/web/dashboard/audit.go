package dashboard

import (
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/toolgate/toolgate/adapters/web"
	"github.com/toolgate/toolgate/core/admin"
	"github.com/toolgate/toolgate/core/store/audit"
)

const auditPage = 50

// Verifying reads the whole log, so it is a page of its own, which the script loads into the other.
func mountAudit(s section) {
	s.get("/audit", show("audit", loadAudit))
	s.get("/audit/verify", showResult("audit-verify", admin.AuditVerify, admin.None{}))
}

type auditLog struct {
	admin.Records
	Newer, Older string
	Filtered     bool
	// Events are those to filter by: the usual ones, and any other on this page.
	Events []string
}

func loadAudit(c echo.Context) (page auditLog, err error) {
	filter := admin.AuditFilter{
		Agent: formText(c, "agent_id"), Server: formText(c, "server"), Tool: formText(c, "tool"), Event: audit.Event(formText(c, "event")), Verdict: formText(c, "verdict"),
	}
	if span, err := time.ParseDuration(c.QueryParam("within")); err == nil {
		filter.Since = time.Now().Add(-span)
	}
	page.Filtered = filter != admin.AuditFilter{}
	filter.Offset, filter.Limit = number(c, "offset"), auditPage
	from := func(offset int) string {
		query := maps.Clone(c.QueryParams())
		query.Set("offset", strconv.Itoa(max(0, offset)))
		return "/audit?" + query.Encode()
	}
	page.Records, err = web.Call(c, admin.AuditList, filter)
	page.Events = []string{string(audit.ToolCalled), string(audit.ToolRefused), string(audit.MethodCalled)}
	for _, record := range append(page.Records.Records, audit.Record{Event: filter.Event}) {
		if event := string(record.Event); event != "" && !slices.Contains(page.Events, event) {
			page.Events = append(page.Events, event)
		}
	}
	if filter.Offset > 0 {
		page.Newer = from(filter.Offset - auditPage)
	}
	if page.More {
		page.Older = from(filter.Offset + auditPage)
	}
	return page, err
}
