package doctor_test

import (
	"context"
	"errors"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/core/registry/manifest"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/ports"
)

// onlyWritten is a machine whose one config lies where only the journal knows of it.
type onlyWritten struct{ oneConfig }

func (onlyWritten) Files(string) ([]ports.ClientFile, error) { return nil, nil }
func (onlyWritten) Plugins() []ports.ClientPlugin            { return nil }
func (onlyWritten) Copies(context.Context, []ports.ClientPlace, []secret.Text) []ports.SecretCopy {
	return nil
}

func TestAnUnusedServerAndAnIgnoredVariableAreEachNamedOnce(t *testing.T) {
	taken := func(name string) server.Record {
		return server.Record{ID: server.ID{Agent: "nova", Name: name}, Status: server.Local, FromClient: true, Command: &server.Command{Program: name}}
	}
	entry := func(name, project, text string) manifest.Server {
		return manifest.Server{Path: []string{name}, Project: project, Entry: secret.New(text), Relay: &manifest.Relay{Agent: "nova", Server: name, Stored: true}}
	}
	d := newDoctor(t, disk{}, taken("db"), taken("left"), taken("moved"))
	d.Clients = onlyWritten{oneConfig{entries: []manifest.Server{
		entry("db", "", `{"env": {"API_KEY": "added", "TOOLGATE_VAR_A": "${A}"}}`), entry("moved", "/gone", `{}`),
	}}}
	d.FindProgram = func(c *server.Command) error {
		if c.Program == "db" {
			return nil
		}
		return errors.New("its folder is missing")
	}
	var got []string
	for _, f := range d.Check(t.Context(), "") {
		if f.Server != "" && f.IsProblem() {
			got = append(got, f.Check+" "+f.Server)
		}
	}
	if diff := cmp.Diff([]string{"clients db", "unused left", "unused moved"}, got); diff != "" {
		t.Error(diff)
	}
}
