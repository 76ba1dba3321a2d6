package home

import (
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/toolgate/toolgate/adapters/commandline"
	ossandbox "github.com/toolgate/toolgate/adapters/sandbox"
	"github.com/toolgate/toolgate/adapters/stdio"
	"github.com/toolgate/toolgate/core/gate/redact"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/mcp/plaintext"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/sandbox"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/ports"
)

func (h *Home) local(record server.Record, at sandbox.Place) sandbox.LocalServer {
	return at.Server(record, h.workspace(record.Agent), h.Homes().Path(record))
}

// reach returns what a local server is given wherever it is started.
func (h *Home) reach(record server.Record) sandbox.Reach {
	reach := h.machine().Reach(h.local(record, sandbox.Place{}))
	reach.Suggest(h.Homes().LikelyPaths(record))
	return reach
}

// dialLocal starts a local server for a client that works at a place.
func (h *Home) dialLocal(ctx context.Context, record server.Record, at sandbox.Place, receive func(jsonrpc.Message)) (ports.Connection, error) {
	record, err := h.Servers.Records.WithAuthor(ctx, record)
	if err != nil {
		return nil, err
	}
	return h.withDataFile(record, func(started server.Record) (ports.Connection, error) {
		ready, err := h.Servers.Packages.Ensure(ctx, started)
		if err != nil {
			return nil, err
		}
		s := localStart{Home: h, record: record, local: h.local(record, at), code: ready.Code}
		secrets := record.Sensitive()
		conn, err := stdio.Start(stdio.Options{
			Command: ready.Command, Environ: os.Environ(), CAFile: h.Config.Network.CAFile,
			Spawn: func(cmd *exec.Cmd) (ports.Process, error) {
				process, err := s.spawn(ctx, cmd)
				return releasing{process, ready.Release}, err
			},
			Stderr: io.MultiWriter(h.tails().Writer(record.ID), plaintext.Labelled(os.Stderr, record.Name)),
			Scrub:  func(line string) string { return redact.Scrub(line, secrets) },
		}, receive)
		if err != nil {
			ready.Release()
		}
		if err != nil || s.explainer == nil {
			return conn, err
		}
		return sandbox.WrapConnection(conn, s.explainer), nil
	})
}

// localStart is one start of a local server.
type localStart struct {
	*Home
	record server.Record
	local  sandbox.LocalServer
	// code holds the folders of its installed package.
	code []string
	// explainer is set once it runs confined.
	explainer *sandbox.Explainer
}

// spawn starts the server in its sandbox. Without one it starts only if the user has agreed to that.
func (s *localStart) spawn(ctx context.Context, cmd *exec.Cmd) (ports.Process, error) {
	if contained, err := sandbox.InContainer(s.record.Command); err != nil {
		return nil, err
	} else if contained {
		return stdio.Spawn(cmd)
	}
	host, err := s.host(ctx)
	if err == nil {
		_, err = s.Homes().Prepare(s.record)
	}
	if err != nil {
		return nil, err
	}
	spec, reach := host.ServerSpec(s.local, s.code...)
	process, err := s.startConfined(cmd, ossandbox.Options{Host: host, Spec: spec, Refused: s.refused}, s.local.Home)
	if err != nil {
		return s.spawnPlain(cmd, err)
	} else if reach.Unconfined {
		return process, nil
	}
	s.warn(process, reach)
	s.explainer = &sandbox.Explainer{
		Host: host, Layout: process.Layout, Reach: reach, Refusals: &process.Refusals, Remedy: s.remedy, Wording: s.wording, NoNamespaces: process.Weaker != nil,
		Likely: func() []string { return s.Homes().LikelyPaths(s.record) },
	}
	return process, nil
}

// spawnPlain starts a program that could not be started in a sandbox, if that is allowed.
func (s *localStart) spawnPlain(cmd *exec.Cmd, failure error) (ports.Process, error) {
	if err := sandbox.WithoutSandbox(failure, s.record.Command.Limits, s.remedy); err != nil {
		return nil, err
	}
	return stdio.Spawn(cmd)
}

func (s *localStart) warn(process *ossandbox.Process, reach sandbox.Reach) {
	log := s.Log.With().Str("server", s.record.Name).Logger()
	if process.Weaker != nil {
		log.Warn().Msg("confined by Landlock alone, so hooks in its folders can be changed; `toolgate doctor` says why")
	}
	if reach.Network.Limited && !process.Layout.Network.Limited {
		log.Warn().Msg("this system cannot keep the server to the hosts of its profile, so it has the whole network")
	}
}

func (s *localStart) refused(r sandbox.Refusal) {
	log := s.Log.With().Str("server", s.record.Name).Logger()
	if r.Host == "" {
		log.Warn().Msgf("the server could not change %s, which is read-only to it", r.Path)
		return
	}
	record := r.AuditRecord(s.record)
	log.Warn().Msgf("refused a connection to %s", record.Host)
	if err := s.Audit.Append(record); err != nil {
		log.Warn().Err(err).Msg("the refusal could not be audited")
	}
}

// remedy says how the user gives the server more: by a command if it is stored as it runs, and else by a flag.
func (s *localStart) remedy(more server.Limits) string {
	var stored server.Record
	_ = s.Vault.View(context.Background(), func(tx vault.Tx) (err error) { // an unreadable record is not this one
		stored, err = vault.Server(tx, s.record.ID)
		return err
	})
	if stored.Command == nil || !stored.Updated.Equal(s.record.Updated) {
		return "The user can allow it by adding `" + plaintext.ShellQuote(commandline.Flags(more.Options())...) + "` to the toolgate command that adds, confines or starts this server."
	}
	return "The user can allow it with `" + s.ConfineCommand(s.record.OwnerID(), more) + "`."
}

// ConfineCommand returns the command that gives a stored server more, or for no limits its defaults.
func (h *Home) ConfineCommand(id server.ID, more server.Limits) string {
	remedy := sandbox.Widen(id, more)
	if user, _ := os.UserHomeDir(); h.Dir != filepath.Join(user, ".toolgate") {
		remedy = remedy.Set("home", h.Dir)
	}
	return commandline.Command(remedy)
}
