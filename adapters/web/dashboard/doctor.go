package dashboard

import (
	"github.com/labstack/echo/v4"

	"github.com/toolgate/toolgate/adapters/web"
	"github.com/toolgate/toolgate/core/admin"
	"github.com/toolgate/toolgate/core/admin/doctor"
)

// A diagnosis puts what needs mending before the rest.
type diagnosis struct{ Faults, Warnings, Others doctor.Report }

func loadDiagnosis(c echo.Context) (page diagnosis, err error) {
	all, err := web.Call(c, admin.DoctorCheck, admin.AnyAgent{})
	for _, finding := range all.Findings {
		switch finding.Level {
		case doctor.Fault:
			page.Faults = append(page.Faults, finding)
		case doctor.Warning:
			page.Warnings = append(page.Warnings, finding)
		case doctor.OK, doctor.Skipped:
			page.Others = append(page.Others, finding)
		}
	}
	return page, err
}
