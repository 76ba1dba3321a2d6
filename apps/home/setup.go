package home

import (
	"errors"
	"os"
	"sync"

	"github.com/rs/zerolog"

	"github.com/toolgate/toolgate/adapters/commandline"
	ossandbox "github.com/toolgate/toolgate/adapters/sandbox"
	"github.com/toolgate/toolgate/core/registry/install"
	"github.com/toolgate/toolgate/core/server/sandbox"
	"github.com/toolgate/toolgate/ports"
)

// Setup returns the use case that puts the clients' servers behind the gate for an agent.
// What the servers and their installers print while they are tried is not shown.
func (h *Home) Setup(agent string, allowPrivate []string) *install.Setup {
	quiet := h.quietDialer()
	return &install.Setup{
		Importer: &install.Importer{Agent: agent, Servers: quiet.servers, SignIn: h.signIn, AllowPrivate: allowPrivate, NoEntry: true},
		Clients:  h.Clients(), Wording: commandline.WordRemedy, ApprovalTTL: h.Config.Approvals.TTL,
		DialIn: func(project string) ports.Dial { return quiet.in(project).dialUnstored },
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
	quiet.sandboxes.log, quiet.sandboxes.quiet = zerolog.Nop(), true
	quiet.servers = h.servers.InPlace(quiet.sandboxes.packages())
	return &quiet
}

// in returns the dialer for a client that works in a project, or in the present folder if that is empty.
func (d *dialer) in(project string) *dialer {
	moved := *d
	if info, err := os.Stat(project); err == nil && info.IsDir() {
		moved.place = sandbox.Place{Here: project, Projects: []string{project}}
	} else if project != "" { // The present folder is no stand-in for a project that is gone.
		moved.place = sandbox.Place{}
	}
	return &moved
}
