package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/toolgate/toolgate/core/admin/doctor"
	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/registry/install"
	"github.com/toolgate/toolgate/core/server"
)

// DoctorProbe starts or contacts stored servers, and so brings what is known of their health up to date.
var DoctorProbe = reads("doctor.probe", LocalUser, call.probeServers)

// maxProbes is how many servers are probed at a time.
const maxProbes = 4

// probeTimeout is as long as clients wait for a server.
const probeTimeout = 30 * time.Second

// probeServers lists the tools of each server that takes calls.
func (c call) probeServers(ctx context.Context, p AnyAgent) ([]doctor.Probe, error) {
	servers, err := c.Servers.Records.Summaries(ctx, p.Agent)
	paused, pausedErr := c.pausedAgents(ctx)
	if err := cmp.Or(err, pausedErr); err != nil {
		return nil, err
	}
	var probes []doctor.Probe
	for _, s := range servers {
		if (s.Status == server.Local || s.Status == server.Connected) && paused[s.Agent] == nil {
			probes = append(probes, doctor.Probe{ID: s.ID})
		}
	}
	projects := c.Inventory(ctx).Projects()
	var running sync.WaitGroup
	slots := make(chan struct{}, maxProbes)
	for i := range probes {
		if slots <- struct{}{}; ctx.Err() != nil {
			break
		}
		running.Go(func() {
			c.probe(ctx, &probes[i], projects[probes[i].ID])
			<-slots
		})
	}
	running.Wait()
	return probes, ctx.Err()
}

// probe tries a server in the project that it is limited to, if any, since its command may name that project's files.
func (c call) probe(ctx context.Context, p *doctor.Probe, project string) {
	config, err := c.Gate(p.ID, nil)
	if p.Err = err; err != nil {
		return
	}
	if terms, err := config.Terms(ctx); err == nil && terms.Server != nil {
		if p.Err = c.whyNotProbed(*terms.Server, project); p.Err != nil {
			p.Skipped = true
			return
		}
	}
	config.Dial, config.StartTimeout = c.ProbeDial(project), probeTimeout
	// The extra second lets a handshake fail by its own timeout, which is recorded.
	bounded, cancel := context.WithTimeoutCause(ctx, probeTimeout+time.Second, fmt.Errorf("the server did not list its tools within %v", probeTimeout))
	defer cancel()
	if p.Err = gate.RefreshTools(bounded, config); p.Err == nil {
		c.serverAnswered(ctx, p.ID)
	}
}

// whyNotProbed returns an error if a server lacks a value here, or would use the present folder, which may be anybody's clone.
func (c call) whyNotProbed(filled server.Record, project string) error {
	filling := cmp.Or(filled.Filling, &server.Filling{})
	switch fromHere := c.Servers.Variables.FromPresentProject(filling.Variables, project); {
	case filling.Err != nil:
		return filling.Err
	case project == "" && install.NeedsProject(filled.Command):
		return errors.New("it uses the files of the folder that it starts in, so only its client starts it")
	case filled.Command != nil && len(fromHere) > 0:
		return fmt.Errorf("with the present value of %s it would use this folder's files, so only its client starts it", server.References(fromHere))
	}
	return nil
}
