package home

import (
	"context"
	"os"
	"os/exec"
	"time"

	"github.com/toolgate/toolgate/adapters/stdio"
	"github.com/toolgate/toolgate/core/gate/redact"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/registry/install"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/sandbox"
	"github.com/toolgate/toolgate/core/server/signin"
	"github.com/toolgate/toolgate/ports"
)

// dialer connects to servers, local and remote.
type dialer struct {
	sandboxes sandboxes
	network   network
	signIn    *signin.Connector
	servers   *install.Servers
	// place is where this process's client works.
	place sandbox.Place
}

// at returns the way to reach servers for a client that works at a place.
func (d *dialer) at(place sandbox.Place) ports.Dial {
	return func(ctx context.Context, record server.Record, receive func(jsonrpc.Message)) (ports.Connection, error) {
		if record.Remote != nil {
			return d.network.dial(record.Remote, d.signIn.Credentials(record), d.signIn.PrintedHeaders(record), receive)
		}
		return d.dialLocal(ctx, record, place, receive)
	}
}

// dialUnstored tries out a server before it is stored, with the credentials that its record holds.
func (d *dialer) dialUnstored(ctx context.Context, record server.Record, receive func(jsonrpc.Message)) (ports.Connection, error) {
	if record.Remote != nil {
		return d.network.dial(record.Remote, signin.StaticCredentials(record.Remote), nil, receive)
	}
	return d.dialLocal(ctx, record, d.place, receive)
}

// dialLocal starts a local server. One that keeps its data in a single file is pointed
// to that file in its home, and its calls take turns with those of other processes.
func (d *dialer) dialLocal(ctx context.Context, record server.Record, at sandbox.Place, receive func(jsonrpc.Message)) (ports.Connection, error) {
	record, err := d.servers.Records.WithAuthor(ctx, record)
	if err != nil {
		return nil, err
	}
	dataFile, err := d.sandboxes.homes().DataFile(record)
	if err != nil {
		return nil, err
	}
	toRun := record
	if dataFile != nil {
		toRun.Command = dataFile.Command(*record.Command)
	}
	installed, err := d.servers.Packages.Ensure(ctx, toRun)
	if err != nil {
		return nil, err
	}

	if at.Here != "" {
		at.Entered = stdio.EnteredFolders()
	}
	command := installed.Command
	if record.Command.FollowsClient {
		command = new(*command)
		command.Dir = d.sandboxes.host().WorkingFolder(record.Command, at)
	}
	var explainer *sandbox.Explainer
	conn, err := stdio.Start(stdio.Options{
		Command: command, Environ: os.Environ(), CAFile: d.sandboxes.config.Network.CAFile,
		Spawn: func(cmd *exec.Cmd) (process ports.Process, err error) {
			process, explainer, err = d.sandboxes.startServer(ctx, cmd, record, at, installed.Code)
			return packageUser{process, installed.Release}, err
		},
		Stderr: d.sandboxes.output(record), Log: d.sandboxes.stderrLogs().Appender(record.ID),
		Scrub: redact.OutputScrubber(record),
	}, receive)
	if err != nil {
		installed.Release()
		return nil, err
	}
	if explainer != nil {
		conn = sandbox.WrapConnection(conn, explainer)
	}
	if dataFile != nil {
		conn = sandbox.SerializeCalls(conn, dataFile, d.sandboxes.store)
	}
	return conn, nil
}

// packageUser is a server's process, whose installed package may be deleted only once it has ended.
type packageUser struct {
	ports.Process
	release func()
}

func (p packageUser) End(grace time.Duration) {
	p.Process.End(grace)
	p.release()
}
