package gateway

import (
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/toolgate/toolgate/apps/home"
	"github.com/toolgate/toolgate/apps/internal/console"
	"github.com/toolgate/toolgate/core/admin"
	"github.com/toolgate/toolgate/core/admin/doctor"
	"github.com/toolgate/toolgate/core/mcp/plaintext"
)

func doctorCommand() *cli.Command {
	return &cli.Command{
		Name:        "doctor",
		Usage:       "check the home, the servers and your clients' entries, and say how to mend what is wrong",
		Description: "Without --probe, it changes nothing and contacts no server. Only a fault makes it exit with 1; a warning does not.",
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "probe", Usage: "first start or contact every stored server, and record which work"},
			&cli.BoolFlag{Name: "all", Usage: "also show the checks that pass"},
			console.JSONFlag(),
		},
		Action: diagnose,
	}
}

func diagnose(c *cli.Context) error {
	if _, err := console.Args(c, 0, 0); err != nil {
		return err
	}
	probes, probeErr := probeServers(c)
	if c.Err() != nil {
		return c.Err()
	}
	report, err := home.Diagnose(c.Context, console.HomeOptions(c), console.NamedAgent(c), probes...)
	switch {
	case err != nil:
	case c.Bool("json"):
		err = console.PrintJSON(c, report)
	default:
		printReport(c, report)
	}
	if err == nil && probeErr != nil {
		err = fmt.Errorf("the servers could not be probed: %w", probeErr)
	} else if err == nil && !report.Healthy() {
		err = console.ErrReported
	}
	return err
}

func probeServers(c *cli.Context) (probes []doctor.Probe, err error) {
	if !c.Bool("probe") {
		return nil, nil
	}
	err = console.UseHome(c, console.HomeOptions(c), func(c *cli.Context, h *home.Home) error {
		probes, err = administer(c, h, admin.DoctorProbe, admin.AnyAgent{Agent: console.NamedAgent(c)})
		return err
	})
	return probes, err
}

func printReport(c *cli.Context, report doctor.Report) {
	for _, f := range report {
		if f.Level == doctor.OK && f.Check != "clients" && f.Check != "probe" && !c.Bool("all") {
			continue
		}
		subject := strings.TrimSpace(f.Check + " " + strings.Trim(f.Agent+"/"+f.Server, "/"))
		console.Print(c, fmt.Sprintf("%-8s %s: %s", f.Level, subject, plaintext.Indented(f.Detail, len("warning  "))))
		if f.Mend != "" {
			console.Print(c, fmt.Sprintf("%-8s -> %s", "", plaintext.Line(f.Mend)))
		}
	}
	console.Print(c, fmt.Sprintf("\nFaults: %d. Warnings: %d. Passed: %d.", report.Count(doctor.Fault), report.Count(doctor.Warning), report.Count(doctor.OK)))
}
