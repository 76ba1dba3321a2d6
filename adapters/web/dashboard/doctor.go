package dashboard

import (
	"slices"

	"github.com/labstack/echo/v4"

	"github.com/toolgate/toolgate/adapters/web"
	"github.com/toolgate/toolgate/core/admin"
	"github.com/toolgate/toolgate/core/admin/doctor"
	"github.com/toolgate/toolgate/core/problem"
)

// A finding is one of the doctor's, on a page for administrators.
type finding struct{ doctor.Finding }

// Links returns the links to the pages that carry out its remedies.
func (f finding) Links() (links []link) {
	for _, remedy := range f.Remedies {
		if l := linkTo(remedy); l.Path != "" && !slices.Contains(links, l) {
			links = append(links, l)
		}
	}
	return links
}

// Advice words its remedies. It names commands only if one of the remedies has no page.
func (f finding) Advice() string {
	needsCommand := func(r problem.Remedy) bool { return (r.Action != "" || len(r.Options) > 0) && linkTo(r).Path == "" }
	if slices.ContainsFunc(f.Remedies, needsCommand) {
		return f.Mend
	}
	return doctor.Sentence(f.Remedies, nil)
}

// findings returns those of a report that have one of the levels.
func findings(report doctor.Report, levels ...doctor.Level) (found []finding) {
	for _, f := range report {
		if slices.Contains(levels, f.Level) {
			found = append(found, finding{f})
		}
	}
	return found
}

type diagnosis struct{ Faults, Warnings, Others []finding }

func loadDiagnosis(c echo.Context) (diagnosis, error) {
	all, err := web.Call(c, admin.DoctorCheck, admin.AnyAgent{})
	return diagnosis{findings(all.Findings, doctor.Fault), findings(all.Findings, doctor.Warning), findings(all.Findings, doctor.OK, doctor.Skipped)}, err
}
