package install

import (
	"context"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/sandbox"
)

// HiddenData names the data in the user's home folder of a server that was stored before there was a sandbox.
type HiddenData struct {
	Server string   `json:"server"`
	Paths  []string `json:"paths"`
	// Given is set if the plan gives the paths back to the server, which takes a person's consent.
	Given bool `json:"given"`
}

// ownData returns a server's data in the user's home folder, as what a person can agree to.
func ownData(reach *sandbox.Reach) (paths []sandbox.Withheld) {
	for _, name := range reach.OwnData {
		paths = append(paths, sandbox.Withheld{Path: name, Write: true, Reason: sandbox.OwnData})
	}
	return paths
}

// errDataWouldBeHidden is why a server is not taken over without a person: it would start afresh, and say nothing.
func errDataWouldBeHidden(paths []string) error {
	return problem.New(problem.Denied, "it seems to keep its data in %s, which the sandbox would hide", strings.Join(paths, " and ")).With(
		problem.Remedy{Advice: "run the set-up at a terminal, or give it that", Options: server.Limits{Folders: paths}.Options()})
}

// findHiddenData notes the gated servers that have lost sight of their data, and whose limits nobody has set since.
func (s *Setup) findHiddenData(p *SetupPlan, req SetupRequest) {
	seen := map[string]bool{}
	for _, step := range p.steps() {
		stored := step.Stored
		if stored == nil || stored.Command == nil || stored.Command.Author != "" || !stored.Command.Limits.IsZero() || stored.Owner != "" ||
			step.Action != KeepEntry && step.Action != TakeOver || seen[stored.Name] || slices.ContainsFunc(req.Skip, step.isNamed) {
			continue
		}
		seen[stored.Name] = true
		if paths := s.Importer.Servers.Planner.Reach(*stored).OwnData; paths != nil && !s.NoSandbox() {
			p.HiddenData = append(p.HiddenData, HiddenData{stored.Name, paths, req.MayAsk})
		}
	}
}

func (s *Setup) giveHiddenData(ctx context.Context, hidden HiddenData, by string) error {
	if !hidden.Given {
		return nil
	}
	change := ConfineOptions{Limits: server.Limits{Folders: hidden.Paths}, Add: true, By: by}
	_, _, err := s.Importer.Servers.Installer.Confine(ctx, server.ID{Agent: s.Importer.Agent, Name: hidden.Server}, change)
	return err
}
