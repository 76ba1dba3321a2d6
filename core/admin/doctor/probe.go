package doctor

import (
	"fmt"
	"slices"

	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/server"
)

// Probe is the outcome of asking a server for its tools just now.
type Probe struct {
	server.ID
	Err error
	// Skipped is set if the server was not asked, since it takes a variable that only its client may have. Err then names that.
	Skipped bool
}

// probes makes each failed probe a fault, unless what the probe has recorded is reported as one already.
// It takes the place of the warning about a remote server's outage, which is now known not to have ended.
func (c *checker) probes() {
	if len(c.Probes) == 0 {
		return
	}
	faulty := map[server.ID]bool{}
	for _, f := range c.report {
		if f.Check == "server" && f.Level == Fault {
			faulty[server.ID{Agent: f.Agent, Name: f.Server}] = true
		}
	}
	answered, replaced := 0, map[server.ID]string{}
	for _, probe := range c.Probes {
		switch failure := c.failures[probe.ID]; {
		case probe.Err == nil:
			answered++
		case probe.Skipped:
			c.about("probe").of(probe.ID).skip(problem.Message(probe.Err))
		case faulty[probe.ID]:
		case failure != nil:
			c.about("probe").of(probe.ID).fail(failure.Problem())
			replaced[probe.ID] = c.report[len(c.report)-1].Detail
		default:
			c.about("probe").of(probe.ID).fail(probe.Err)
		}
	}
	c.report = slices.DeleteFunc(c.report, func(f Finding) bool {
		return f.Check == "server" && f.Detail == replaced[server.ID{Agent: f.Agent, Name: f.Server}]
	})
	if answered > 0 && !slices.ContainsFunc(c.Probes, func(p Probe) bool { return p.Err != nil && !p.Skipped }) {
		c.about("probe").ok(fmt.Sprint(answered, " of ", count(len(c.Probes), "server"), " answered"))
	}
}
