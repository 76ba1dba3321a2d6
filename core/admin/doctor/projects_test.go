package doctor_test

import (
	"context"
	"slices"
	"testing"

	"github.com/toolgate/toolgate/core/admin/doctor"
	"github.com/toolgate/toolgate/core/registry/manifest"
	"github.com/toolgate/toolgate/ports"
)

// oneConfig is a machine on which set-up has written one config, with these entries.
type oneConfig struct {
	ports.Clients
	ports.ClientFile
	entries []manifest.Server
}

func (c oneConfig) Written(context.Context) ([]ports.ClientFile, error) {
	return []ports.ClientFile{c}, nil
}

func (oneConfig) Place() ports.ClientPlace { return ports.ClientPlace{Client: "claude-code"} }

func (c oneConfig) Servers(context.Context, manifest.Options) ([]manifest.Server, error) {
	return c.entries, nil
}

func TestAChangedCommittedEntryIsAnOpenProblemUntilItIsTurnedDown(t *testing.T) {
	committed := &manifest.Committed{File: "/app/.mcp.json", Change: manifest.EntryChanged, Digest: "new", Accepted: "old"}
	d := newDoctor(t, disk{})
	d.Clients = oneConfig{entries: []manifest.Server{{Path: []string{"db"}, Relay: &manifest.Relay{Agent: "nova", Server: "db"}, Committed: committed}}}
	open := func() bool {
		return slices.ContainsFunc(d.OpenProblems(t.Context(), d.SlowChecks), func(f doctor.Finding) bool {
			return f.Server == "db" && f.Mend == "See the change and decide with `toolgate setup claude-code --agent nova`."
		})
	}
	if !open() {
		t.Error("the change is no open problem")
	}
	if committed.Declined = committed.Digest; open() {
		t.Error("it is still one after the user has turned it down")
	}
}
