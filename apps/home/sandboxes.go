package home

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"

	"github.com/rs/zerolog"

	"github.com/toolgate/toolgate/adapters/commandline"
	"github.com/toolgate/toolgate/adapters/registry/packages"
	ossandbox "github.com/toolgate/toolgate/adapters/sandbox"
	"github.com/toolgate/toolgate/adapters/sandbox/homes"
	"github.com/toolgate/toolgate/adapters/stdio"
	"github.com/toolgate/toolgate/adapters/store/pgstore"
	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/mcp/plaintext"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/sandbox"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/ports"
)

// sandboxes starts programs in a sandbox. The rules for that are in core/server/sandbox.
type sandboxes struct {
	*storage
	log zerolog.Logger
	// quiet keeps what servers and their installers print off this process's stderr.
	quiet bool
	// elsewhere is set for a trial, whose servers must not inherit this process's folder.
	elsewhere bool
}

// output returns where a server's stderr and its installer's progress are shown.
func (s sandboxes) output(record server.Record) io.Writer {
	if s.quiet {
		return io.Discard
	}
	return plaintext.Labelled(os.Stderr, record.Name)
}

// host describes this machine, with Toolgate's own files protected.
func (s sandboxes) host() sandbox.Host {
	own := sandbox.OwnFiles{
		Home: s.dir, KeyFile: s.keyFile, Data: []string{s.configFile(), s.storeFile(), s.auditFile()},
		Trusted: append(ossandbox.CommandFiles(s.config.Approvals.NotifyCommand), s.config.Network.CAFile),
	}
	if s.database != nil {
		own.DatabaseLogins = pgstore.SecretFiles(s.config.Store.URL)
	}
	return ossandbox.ThisHost().Protect(own)
}

// hostForStart is host for a program that is about to start. It creates the home and
// the key first, since only what exists can be hidden inside a folder that the program is given.
func (s sandboxes) hostForStart(ctx context.Context) (sandbox.Host, error) {
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return sandbox.Host{}, err
	}
	if _, err := os.Stat(s.keyFile); errors.Is(err, fs.ErrNotExist) {
		if _, err := s.vault.DeriveKey(ctx, "audit"); err != nil {
			return sandbox.Host{}, err
		}
	}
	return s.host(), nil
}

// homes returns the private home folders of the local servers and the runtimes.
func (s sandboxes) homes() homes.Homes {
	all := homes.Homes{Dir: s.dir, Getenv: os.Getenv, Workspace: s.workspace, Locks: s.store}
	all.UserHome, _ = os.UserHomeDir() // an account without these folders has no data in them
	all.Cache, _ = os.UserCacheDir()
	return all
}

func (s sandboxes) packages() *packages.Folder {
	userHome, _ := os.UserHomeDir() // without it, the user has no settings
	environ := os.Environ()
	return &packages.Folder{
		Dir: s.path("packages"), UserHome: userHome, Environ: environ, Inherited: stdio.InheritedEnv(environ),
		Find: func(command *server.Command) (string, error) {
			found, err := stdio.FindProgram(command, environ)
			return found.Path, err
		},
		Trust: func(env []string) ([]string, error) { return stdio.WithCAFile(env, s.config.Network.CAFile) },
		Spawn: stdio.Spawn, Confined: s.spawnInstall,
		Progress: func(record server.Record, line string) {
			fmt.Fprintln(s.output(record), plaintext.Line(line))
		},
	}
}

func (s sandboxes) describe(record server.Record, at sandbox.Place) sandbox.LocalServer {
	return at.Server(record, s.workspace(record.Agent), s.homes().Path(record))
}

// reach returns what a local server is given wherever it is started.
func (s sandboxes) reach(record server.Record) sandbox.Reach {
	host := s.host()
	reach := host.Reach(s.describe(record, sandbox.Place{}))
	if reach.Suggest(s.homes().LikelyPaths(record)); reach.Likely != nil {
		reach.OwnData = host.OwnData(record.Command, reach, s.homes().NamedPaths(record))
	}
	return reach
}

// start starts a program whose private home folder is home. It sees none of the
// user's settings, so it is told which package registries the user has chosen.
func (s sandboxes) start(cmd *exec.Cmd, o ossandbox.Options, home string) (*ossandbox.Process, error) {
	o.Spawn = stdio.Spawn
	if o.Spec.Unconfined {
		return ossandbox.Start(cmd, o)
	}
	env, files, err := s.packages().WithMirrors(cmd.Env)
	if err != nil {
		return nil, err
	}
	o.Spec.AllowSettings(files)
	cmd.Env, o.Prepare = env, func(layout sandbox.Layout) error { return s.homes().Link(home, layout.InHome) }
	return ossandbox.Start(cmd, o)
}

// startWithout starts a server's program that has failed to start in a sandbox, if that is allowed.
func (s sandboxes) startWithout(ctx context.Context, cmd *exec.Cmd, record server.Record, failure error) (ports.Process, error) {
	if err := sandbox.WithoutSandbox(failure, record.Command.Limits, s.remedy(ctx, record)); errors.Is(err, sandbox.ErrUnavailable) {
		unconfine := s.widen(record, server.Limits{Unconfined: true})
		unconfine.Advice = "let it read all your files and Toolgate's keys"
		return nil, &problem.Worded{Err: err, Plain: problem.Message(failure), Remedies: []problem.Remedy{unconfine}}
	} else if err != nil {
		return nil, err
	}
	return stdio.Spawn(cmd)
}

// spawnRuntime returns the way to start an agent's runtime, or a program that may
// have no more access than that. On a system without a sandbox, starting fails with
// [sandbox.ErrUnavailable] unless the agent's settings turn isolation off.
func (s sandboxes) spawnRuntime(ctx context.Context, owner *agent.Agent, run sandbox.Run) ossandbox.Spawn {
	if owner.Isolation.Off {
		return stdio.Spawn
	}
	return func(cmd *exec.Cmd) (ports.Process, error) {
		run, err := run.For(owner, s.homes().Runtime, os.MkdirTemp)
		if err != nil {
			return nil, err
		}
		host, err := s.hostForStart(ctx)
		if err != nil {
			return nil, err
		}
		return s.start(cmd, ossandbox.Options{Host: host, Spec: host.RuntimeSpec(run)}, run.Home)
	}
}

// spawnInstall returns the way to run a package's own code while it is installed for a
// server. That code gets the server's home and the network, but none of its folders.
func (s sandboxes) spawnInstall(ctx context.Context, record server.Record, writable, readable []string) ossandbox.Spawn {
	return func(cmd *exec.Cmd) (ports.Process, error) {
		host, err := s.hostForStart(ctx)
		if err != nil {
			return nil, err
		}
		home, err := s.homes().Prepare(record)
		if err != nil {
			return nil, err
		}
		spec := host.RuntimeSpec(sandbox.Run{Home: home, State: writable, Readable: readable})
		process, err := ossandbox.Start(cmd, ossandbox.Options{Host: host, Spec: spec, Spawn: stdio.Spawn})
		if err != nil {
			return s.startWithout(ctx, cmd, record, err)
		}
		return process, nil
	}
}

// startServer starts a local server whose installed code lies in the folders named.
// The explainer is nil unless the server runs confined.
func (s sandboxes) startServer(ctx context.Context, cmd *exec.Cmd, record server.Record, at sandbox.Place, code []string) (ports.Process, *sandbox.Explainer, error) {
	if inContainer, err := sandbox.InContainer(record.Command); err != nil {
		return nil, nil, err
	} else if inContainer {
		if err := s.leavePresentFolder(cmd, record, at); err != nil {
			return nil, nil, err
		}
		process, err := stdio.Spawn(cmd)
		return process, nil, err
	}
	local := s.describe(record, at)
	if record.Command.FollowsClient { // The record keeps its folder, by which its private home is known.
		local.Command = new(*local.Command)
		local.Command.Dir = cmd.Dir
	}
	host, err := s.hostForStart(ctx)
	if err == nil {
		_, err = s.homes().Prepare(record)
	}
	if err != nil {
		return nil, nil, err
	}
	log := s.log.With().Str("server", record.Name).Logger()
	spec, reach := host.ServerSpec(local, code...)
	onRefusal := func(r sandbox.Refusal) { s.reportRefusal(log, record, r) }
	confined, err := s.start(cmd, ossandbox.Options{Host: host, Spec: spec, Refused: onRefusal}, local.Home)
	if err != nil {
		if err := s.leavePresentFolder(cmd, record, at); err != nil {
			return nil, nil, err
		}
		process, err := s.startWithout(ctx, cmd, record, err)
		return process, nil, err
	} else if reach.Unconfined {
		return confined, nil, nil
	}
	if confined.Weaker != nil {
		log.Warn().Msg("confined by Landlock alone, so hooks in its folders can be changed; `toolgate doctor` says why")
	} else if spec.GuardHooks && !confined.Layout.GuardHooks {
		log.Warn().Msg("this system cannot keep the server from adding hooks to its folders")
	}
	if reach.Network.Limited && !confined.Layout.Network.Limited {
		log.Warn().Msg("this system cannot keep the server to the hosts of its profile, so it has the whole network")
	}
	return confined, &sandbox.Explainer{
		Host: host, Layout: confined.Layout, Reach: reach, Refusals: &confined.Refusals, NoNamespaces: confined.Weaker != nil,
		Remedy: s.remedy(ctx, record), Wording: problem.WordingOf(ctx, commandline.WordRemedy),
		Widen:  func(more server.Limits) problem.Remedy { return s.widen(record, more) },
		Likely: func() []string { return s.homes().LikelyPaths(record) },
	}, nil
}

// leavePresentFolder has a server that is tried without a sandbox start in its project, or else in its private home.
func (s sandboxes) leavePresentFolder(cmd *exec.Cmd, record server.Record, at sandbox.Place) (err error) {
	if s.elsewhere && cmd.Dir == "" {
		if cmd.Dir = at.Here; cmd.Dir == "" {
			cmd.Dir, err = s.homes().Prepare(record)
		}
	}
	return err
}

func (s sandboxes) reportRefusal(log zerolog.Logger, record server.Record, r sandbox.Refusal) {
	if r.Host == "" {
		log.Warn().Msgf("the server could not change %s, which is read-only to it", plaintext.Line(r.Path))
		return
	}
	refusal := r.AuditRecord(record)
	log.Warn().Msgf("refused a connection to %s", refusal.Host)
	if err := s.audit.Append(refusal); err != nil {
		log.Warn().Err(err).Msg("the refusal could not be audited")
	}
}

// remedy returns a function that says how the user gives a server more: in the wording that ctx
// carries, or else with a command if the server is stored as it runs, and with a flag if it is not.
func (s sandboxes) remedy(ctx context.Context, record server.Record) func(more server.Limits) string {
	wording := problem.WordingOf(ctx, nil)
	return func(more server.Limits) string {
		if wording != nil {
			return "The user can " + wording(problem.Remedy{Advice: "allow it", Options: more.Options()}) + "."
		}
		widen := s.widen(record, more)
		if widen.Action == "" {
			flags := plaintext.ShellQuote(commandline.Flags(widen.Options)...)
			return "The user can allow it by adding `" + flags + "` to the toolgate command that adds, confines or starts this server."
		}
		return "The user can allow it with `" + commandline.InHome(s.dir, widen) + "`."
	}
}

// widen returns the remedy that gives a server more. It has only options unless the server is stored as it runs.
func (s sandboxes) widen(record server.Record, more server.Limits) problem.Remedy {
	var stored server.Record
	_ = s.vault.View(context.Background(), func(tx vault.Tx) (err error) { // a record that cannot be read is not this one
		stored, err = vault.Server(tx, record.ID)
		return err
	})
	if stored.Command == nil || !stored.Updated.Equal(record.Updated) {
		return problem.Remedy{Advice: "allow it", Options: more.Options()}
	}
	return sandbox.Widen(record.OwnerID(), more)
}
