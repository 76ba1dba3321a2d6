package dashboard

import (
	"errors"
	"net/http"
	"strconv"

	"github.com/labstack/echo/v4"

	"github.com/toolgate/toolgate/adapters/web"
	"github.com/toolgate/toolgate/core/admin"
	"github.com/toolgate/toolgate/core/automation/launch"
)

const runsPage = 50

func mountRuns(s section) {
	s.get("/runs", show("runs", loadRuns))
	run := show("run", loadRun)
	s.get("/runs/:id", run)
	s.post("/runs/:id", func(c echo.Context) error {
		stopped, err := web.Call(c, admin.RunStop, admin.RunToStop{ID: c.Param("id")})
		return redirect(c, err, "/runs/"+stopped.ID)
	}, run)
}

func loadRun(c echo.Context) (launch.Report, error) {
	report, err := web.Call(c, admin.RunShow, admin.OfID{ID: c.Param("id")})
	if errors.Is(err, launch.ErrUnknown) {
		err = echo.NewHTTPError(http.StatusNotFound, "there is no such run; only an agent's latest are kept")
	}
	return report, err
}

type runList struct {
	admin.Runs
	Newer, Older string
}

func loadRuns(c echo.Context) (page runList, err error) {
	filter := admin.RunFilter{Agent: formText(c, "agent_id"), Offset: number(c, "offset"), Limit: runsPage}
	from := func(offset int) string {
		return address("/runs", "agent_id", filter.Agent, "offset", strconv.Itoa(max(0, offset)))
	}
	page.Runs, err = web.Call(c, admin.RunList, filter)
	if filter.Offset > 0 {
		page.Newer = from(filter.Offset - runsPage)
	}
	if page.More {
		page.Older = from(filter.Offset + runsPage)
	}
	return page, err
}
