package doctor_test

import (
	"context"
	"errors"
	"io/fs"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/adapters/config/tomlconfig"
	"github.com/toolgate/toolgate/apps/internal/console"
	"github.com/toolgate/toolgate/core/admin/doctor"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/sandbox"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/core/store/config"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/fixtures/fakes/memory"
	"github.com/toolgate/toolgate/ports"
)

type disk map[string]ports.FileState

func (d disk) Stat(path string) (ports.FileState, error) {
	if state, found := d[path]; found {
		return state, nil
	}
	return ports.FileState{}, fs.ErrNotExist
}

func (disk) Same(a, b string) bool { return a == b }

// newDoctor examines a home of user 1000 with an agent whose workspace is not on the disk.
func newDoctor(t *testing.T, files disk, servers ...server.Record) *doctor.Doctor {
	store, keys, agents := memory.NewStore(), &memory.Keys{}, tomlconfig.NewAgents(t.TempDir())
	_, err := agents.Create("nova", "")
	err = errors.Join(err, vault.New(store, keys).Update(t.Context(), func(tx vault.Tx) (err error) {
		for _, record := range servers {
			err = errors.Join(err, vault.Servers.Put(tx, record.Key(), record))
		}
		return err
	}))
	if err != nil {
		t.Fatal(err)
	}
	files["/h"] = ports.FileState{Mode: fs.ModeDir | 0o700, Owner: 1000}
	return &doctor.Doctor{
		Paths: doctor.Paths{Home: "/h", Store: "/h/db", Key: "/etc/key", Rules: agents.Path}, Disk: files, User: 1000,
		Keys: keys, Store: store, Agents: agents, Quote: console.Quote,
		Config:        func() (config.Config, error) { return config.Default(), nil },
		Audit:         func(context.Context) (audit.Report, error) { return audit.Report{}, nil },
		FindProgram:   func(*server.Command) error { return nil },
		Isolation:     func() (weaker, err error) { return nil, nil },
		Reach:         func(r server.Record) sandbox.Reach { return sandbox.Reach{Unconfined: r.Command.Limits.Unconfined} },
		Give:          func(id server.ID, _ server.Limits) string { return "confine " + id.Name },
		OldDataFolder: func(server.Record) string { return "" },
	}
}

func wantFaults(t *testing.T, d *doctor.Doctor, want ...string) {
	t.Helper()
	var got []string
	report := d.Check(t.Context(), "")
	for _, f := range report {
		if f.Level == doctor.Fault {
			got = append(got, f.Check+" "+f.Server)
		}
	}
	if diff := cmp.Diff(want, got); diff != "" || report.Healthy() != (len(want) == 0) {
		t.Errorf("(-want +got):\n%s\nin %+v", diff, report)
	}
}

func TestAFileThatSudoLeftIsAFaultAlsoToRoot(t *testing.T) {
	for _, user := range []int{0, 1000} {
		d := newDoctor(t, disk{"/h/db": {Mode: 0o600}})
		d.User = user
		wantFaults(t, d, "permissions ")
	}
	wantFaults(t, newDoctor(t, disk{"/h/db": {Mode: 0o600, Owner: 1000}}))
}

func TestAKeyOutsideTheHomeHasNoShelter(t *testing.T) {
	wantFaults(t, newDoctor(t, disk{"/etc/key": {Mode: 0o604}}), "permissions ")
	wantFaults(t, newDoctor(t, disk{"/etc/key": {Mode: 0o640}}))
}

func TestWithoutIsolationEveryServerIsAFaultButAnUnconfinedOne(t *testing.T) {
	local := func(name string, limits server.Limits) server.Record {
		return server.Record{ID: server.ID{Agent: "nova", Name: name}, Status: server.Local, Command: &server.Command{Program: "npx", Limits: limits}}
	}
	d := newDoctor(t, disk{}, local("free", server.Limits{Unconfined: true}), local("plain", server.Limits{}))
	wantFaults(t, d)
	d.Isolation = func() (weaker, err error) { return errors.New("user namespaces are off"), nil }
	wantFaults(t, d)
	d.Isolation = func() (weaker, err error) { return nil, errors.New("there is no Landlock either") }
	wantFaults(t, d, "server plain")
}

func TestADamagedRecordHidesNoOtherServersFault(t *testing.T) {
	d := newDoctor(t, disk{}, server.Record{ID: server.ID{Agent: "nova", Name: "notes"}, Status: server.NeedsSignIn, Remote: &server.Remote{}})
	if err := d.Store.Update(t.Context(), func(tx ports.Tx) error { return tx.Put(string(vault.Servers), "nova/files", []byte("rot")) }); err != nil {
		t.Fatal(err)
	}
	wantFaults(t, d, "store files", "server notes")
}
