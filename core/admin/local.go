package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/admin/plan"
	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/registry/catalogue"
	"github.com/toolgate/toolgate/core/registry/install"
	"github.com/toolgate/toolgate/core/registry/scan"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/sandbox"
	"github.com/toolgate/toolgate/core/store/secret"
)

// The methods for adding and confining local servers.
var (
	ServerAddPreview  = reads("servers.add.preview", Admins, call.previewAdd)
	ServerAdd         = changes("servers.add", Admins, call.addServer)
	ServerConfinement = reads("servers.confinement", Admins, call.confinement)
	ServerConfine     = changes("servers.confine", Admins, call.confine)
)

// NewServer is a command that runs on the gateway's machine, as the gateway's user.
type NewServer struct {
	OfServer
	Command string                 `json:"command"`
	Args    []secret.Text          `json:"args"`
	Env     map[string]secret.Text `json:"env"`
	// Variables is for a command, which gives them in order, in place of Env.
	Variables []server.Variable `json:"-"`
	Dir       string            `json:"dir"`
	Limits    server.Limits     `json:"limits"`
	// NoProbe saves it without starting it once.
	NoProbe bool `json:"no_probe"`
	// Digest, from a preview, refuses to replace anything that the preview did not name.
	Digest string `json:"digest"`
}

func (p NewServer) command() (server.Command, error) {
	command := server.Command{Program: strings.TrimSpace(p.Command), Args: p.Args, Env: slices.Clone(p.Variables), Dir: p.Dir, Limits: p.Limits, Author: server.User}
	if command.Program == "" {
		return command, problem.InField("command", errors.New("name the program to run"))
	}
	for _, name := range slices.Sorted(maps.Keys(p.Env)) {
		variable, err := server.ParseVariable(name, func(string) (secret.Text, error) { return p.Env[name], nil })
		if err != nil || variable.Name != name {
			return command, problem.InField("env", errors.New(`a variable's name is ASCII, with no space and no "="`))
		}
		command.Env = append(command.Env, variable)
	}
	if err := cmp.Or(checkLimits(p.Limits), problem.InField("limits", install.CheckLimits(&command))); err != nil {
		return command, err
	}
	return command, checkAbsolute("dir", p.Dir)
}

// AddPreview is what adding a command would do. Nothing has been saved or started.
type AddPreview struct {
	plan.Plan
	Reach sandbox.Reach `json:"reach"`
}

func (c call) resolveCommand(p NewServer) (server.Command, error) {
	command, err := p.command()
	if err != nil {
		return command, err
	}
	command, err = c.Servers.Planner.ResolvePaths(command)
	return command, problem.InField("command", err)
}

func (c call) previewAdd(ctx context.Context, p NewServer) (AddPreview, error) {
	command, err := c.resolveCommand(p)
	if err := cmp.Or(err, c.checkTarget(p.Agent)); err != nil {
		return AddPreview{}, err
	}
	preview, _, err := c.planAdd(ctx, server.Record{ID: p.id(), Command: &command})
	return preview, err
}

// planAdd ends the subscriptions of a server that is replaced by another program, to which their
// cursors, arguments and secrets do not belong.
func (c call) planAdd(ctx context.Context, next server.Record) (preview AddPreview, outcome subscriptionOutcome, err error) {
	if preview.Plan, err = c.Servers.Installer.PlanAdd(ctx, next.ID, *next.Command); err != nil {
		return preview, outcome, err
	}
	preview.Reach = c.Servers.Planner.Reach(next)
	if stored, err := c.server(ctx, next.ID); err == nil && plan.OtherProgram(stored, next) {
		outcome = subscriptionsEnd
	}
	if before, err := c.Servers.Installer.Confinement(ctx, next.ID); err == nil { // A new server has none.
		preview.Changes.Reach = plan.CompareReach(before.Reach, preview.Reach)
	}
	preview.Plan = c.withDependents(ctx, preview.Plan, next.ID, outcome)
	return preview, outcome, nil
}

// AddedServer is the stored server, and what it has replaced.
type AddedServer struct {
	server.Summary
	plan.Changes
	// InCatalogue is the catalogue's name for its package.
	InCatalogue string `json:"in_catalogue,omitzero"`
	// Overlaps says which stored servers it repeats, and whose rules it escapes.
	Overlaps []string `json:"overlaps,omitempty"`

	// The rest is for a command to print.
	Reach sandbox.Reach `json:"-"`
	Dir   string        `json:"-"`
	Entry install.Entry `json:"-"`
}

func (c call) addServer(ctx context.Context, p NewServer) (AddedServer, error) {
	command, err := c.resolveCommand(p)
	if err != nil {
		return AddedServer{}, err
	}
	var (
		planned AddPreview
		outcome subscriptionOutcome
	)
	checkPlan := func() (err error) {
		planned, outcome, err = c.planAdd(ctx, server.Record{ID: p.id(), Command: &command})
		return cmp.Or(err, planned.Check(p.Digest))
	}
	if err := checkPlan(); err != nil && p.Digest != "" {
		return AddedServer{}, err
	}
	options := install.AddOptions{By: c.caller.Name, Digest: plan.BaseDigest(p.Digest), Probe: c.prober(ctx, p.NoProbe), BeforeSave: func() error {
		if err := checkPlan(); err != nil || outcome != subscriptionsEnd { // A first start can take minutes.
			return err
		}
		_, err := c.endSubscriptions(ctx, p.id())
		return err
	}}
	added, err := c.Servers.Installer.Add(ctx, p.id(), command, options)
	if errors.Is(err, install.ErrNoStart) {
		err = problem.InField("command", notSaved(err))
	}
	if err != nil {
		return AddedServer{}, err
	}
	added.Record.Status = c.statusAsStored(ctx, added.Record)
	known, _ := catalogue.ForPackage(scan.Command(command, scan.ProtectedFolders{}).Package)
	return AddedServer{
		Summary: added.Record.Summary(), Changes: planned.Changes, InCatalogue: known.Name, Overlaps: c.Servers.Planner.Overlaps(ctx, added.Record),
		Reach: c.Servers.Planner.Reach(added.Record), Dir: command.Dir, Entry: added.Entry,
	}, nil
}

// notSaved adds the remedies to the error of a server that did not start, and leaves any other as it is.
func notSaved(err error) error {
	if !errors.Is(err, install.ErrNoStart) {
		return err
	}
	return problem.New(problem.Unavailable, "%w\nNothing was saved", err).With(
		problem.Advise("mend the cause"), problem.Advise("save it unstarted").Set("no_probe", ""))
}

func (c call) confinement(ctx context.Context, p OfServer) (install.Confinement, error) {
	return c.Servers.Installer.Confinement(ctx, p.id())
}

// Confine changes what a local server may reach.
type Confine struct {
	OfServer
	Limits server.Limits `json:"limits"`
	// Add keeps what the server has. Without it, Limits replace the old ones.
	Add bool `json:"add"`
	// NoProbe saves them without starting the server once.
	NoProbe bool `json:"no_probe"`
}

// Confined is a server's new confinement, and the one that it replaces.
type Confined struct {
	install.Confinement
	Before install.Confinement `json:"before"`
}

func (c call) confine(ctx context.Context, p Confine) (done Confined, err error) {
	if err := checkLimits(p.Limits); err != nil {
		return done, err
	}
	change := install.ConfineOptions{Limits: p.Limits, Add: p.Add, By: c.caller.Name, Probe: c.prober(ctx, p.NoProbe)}
	done.Before, done.Confinement, err = c.Servers.Installer.Confine(ctx, p.id(), change)
	return done, notSaved(err)
}

// prober returns the check that starts a local server once before it is stored, or nil with noProbe.
func (c call) prober(ctx context.Context, noProbe bool) func(server.Record) error {
	if noProbe {
		return nil
	}
	return func(record server.Record) error {
		config, err := c.Gate(record.ID, new(record.WithDisabled(false)))
		if err != nil {
			return err
		}
		if err := gate.RefreshTools(ctx, config); err != nil {
			return fmt.Errorf("%w: %w", install.ErrNoStart, err)
		}
		return nil
	}
}

func checkLimits(limits server.Limits) error {
	for _, folder := range slices.Concat(limits.Folders, limits.ReadFolders) {
		if err := checkAbsolute("limits", cmp.Or(folder, ".")); err != nil {
			return err
		}
	}
	return problem.InField("limits", limits.Check())
}
