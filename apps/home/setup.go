package home

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/rs/zerolog"

	"github.com/toolgate/toolgate/adapters/commandline"
	ossandbox "github.com/toolgate/toolgate/adapters/sandbox"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/registry/install"
	"github.com/toolgate/toolgate/core/registry/manifest"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/sandbox"
	"github.com/toolgate/toolgate/ports"
)

// Setup returns the use case that puts the clients' servers behind the gate for an agent.
// What the servers and their installers print while they are tried is not shown.
func (h *Home) Setup(agent string, allowPrivate []string) *install.Setup {
	quiet := h.quietDialer()
	here, _ := os.Getwd() // A folder that has been deleted has no files to offer.
	has := func(name string) bool {
		_, err := os.Stat(name)
		return err == nil
	}
	return &install.Setup{
		Importer: &install.Importer{Agent: agent, Servers: quiet.servers, SignIn: h.signIn, AllowPrivate: allowPrivate, NoEntry: true},
		Clients:  h.Clients(), Wording: commandline.WordRemedy, ApprovalTTL: h.Config.Approvals.TTL,
		DialIn: func(project string) ports.Dial { return quiet.in(project).dialOnTrial },
		Here:   install.PresentFolder{Path: here, Has: has},
		NoSandbox: sync.OnceValue(func() bool {
			_, err := ossandbox.Check()
			return errors.Is(err, sandbox.ErrUnavailable)
		}),
	}
}

// probeDial reaches stored servers as a client in a project would, and shows nothing of what they print.
func (h *Home) probeDial(project string) ports.Dial {
	d := h.quietDialer().in(project)
	return d.at(d.place)
}

func (h *Home) quietDialer() *dialer {
	quiet := *h.gates.dialer
	quiet.sandboxes.log, quiet.sandboxes.quiet, quiet.sandboxes.elsewhere = zerolog.Nop(), true, true
	quiet.servers = h.servers.InPlace(quiet.sandboxes.packages(), emptyProject())
	return &quiet
}

// emptyProject returns a folder of the user's own that holds nobody's files.
func emptyProject() string {
	cache, _ := os.UserCacheDir() // Without it the path is relative, and is not made.
	return filepath.Join(cache, "toolgate", "empty-project")
}

// dialOnTrial first makes the empty project, for a server whose client would name a folder to it.
func (d *dialer) dialOnTrial(ctx context.Context, record server.Record, receive func(jsonrpc.Message)) (ports.Connection, error) {
	namesProject := func(v server.LiveVariable) bool { return manifest.IsProjectFolder(v.Name) }
	if empty := emptyProject(); record.Filling != nil && slices.ContainsFunc(record.Filling.Variables, namesProject) && filepath.IsAbs(empty) {
		if err := os.MkdirAll(empty, 0o700); err != nil {
			return nil, err
		}
	}
	return d.dialUnstored(ctx, record, receive)
}

// in returns the dialer for a client that works in a project. The present folder is no stand-in
// for one that is empty or gone, since it may be anybody's clone.
func (d *dialer) in(project string) *dialer {
	moved := *d
	moved.place = sandbox.Place{}
	if info, err := os.Stat(project); err == nil && info.IsDir() {
		moved.place = sandbox.Place{Here: project, Projects: []string{project}}
	}
	return &moved
}
