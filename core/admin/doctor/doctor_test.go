package doctor_test

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/adapters/commandline"
	"github.com/toolgate/toolgate/adapters/config/tomlconfig"
	"github.com/toolgate/toolgate/core/admin/accounts"
	"github.com/toolgate/toolgate/core/admin/doctor"
	"github.com/toolgate/toolgate/core/approval"
	"github.com/toolgate/toolgate/core/automation/autopilot"
	"github.com/toolgate/toolgate/core/automation/subscription"
	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/gate/pin"
	"github.com/toolgate/toolgate/core/registry/install"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/sandbox"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/core/store/config"
	"github.com/toolgate/toolgate/core/store/secret"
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

// newDoctor checks a home of user 1000 with an agent whose workspace is not on the disk.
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
		Keys: keys, Store: store,
		Vault: vault.New(store, keys), Agents: agents, Wording: commandline.WordRemedy,
		Subscriptions: func(context.Context, string) ([]subscription.Report, error) { return nil, nil },
		Work: func(context.Context, string) ([]autopilot.RuleReport, []autopilot.ResponsibilityReport, error) {
			return nil, nil, nil
		},
		Tokens:      func(context.Context) ([]accounts.Token, error) { return nil, nil },
		Writable:    func() error { return nil },
		Config:      func() (config.Config, error) { return config.Default(), nil },
		FindProgram: func(*server.Command) error { return nil },
		Isolation:   func() (weaker, err error) { return nil, nil },
		Cards:       func(context.Context, string) ([]approval.Card, error) { return nil, nil },
		Requests:    func(context.Context) ([]install.Request, error) { return nil, nil },
		Reviews:     func(context.Context, server.ID, bool) ([]pin.Review, error) { return nil, nil },
		Explain:     func(context.Context, server.ID) (gate.Explainer, error) { return gate.Explainer{}, nil },
		SlowChecks: doctor.SlowChecks{
			VerifyAudit: func(context.Context) (audit.Report, error) { return audit.Report{}, nil },
			Withdrawals: func(context.Context, []server.Record) ([]install.Withdrawal, error) { return nil, nil },
		},
		Reach:         func(r server.Record) sandbox.Reach { return sandbox.Reach{Unconfined: r.Command.Limits.Unconfined} },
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
	if open := d.OpenProblems(t.Context(), d.SlowChecks); open.Count(doctor.Fault) != len(want) {
		t.Errorf("not every fault is an open problem: %+v", open)
	}
}

func TestAFileOwnedByRootIsAFaultEvenWhenRunAsRoot(t *testing.T) {
	for _, user := range []int{0, 1000} {
		d := newDoctor(t, disk{"/h/db": {Mode: 0o600}})
		d.User = user
		wantFaults(t, d, "permissions ")
	}
	wantFaults(t, newDoctor(t, disk{"/h/db": {Mode: 0o600, Owner: 1000}}))
}

func TestAReadableKeyOutsideTheHomeIsAFault(t *testing.T) {
	wantFaults(t, newDoctor(t, disk{"/etc/key": {Mode: 0o604}}), "permissions ")
	wantFaults(t, newDoctor(t, disk{"/etc/key": {Mode: 0o640}}))
}

func TestWithoutIsolationEveryServerIsAFaultButAnUnconfinedOne(t *testing.T) {
	local := func(name string, limits server.Limits) server.Record {
		return server.Record{ID: server.ID{Agent: "nova", Name: name}, Status: server.Local, Command: &server.Command{Program: "npx", Limits: limits}}
	}
	d := newDoctor(t, disk{"/h/db": {Mode: 0o600, Owner: 1000}}, local("free", server.Limits{Unconfined: true}), local("plain", server.Limits{}))
	wantFaults(t, d)
	d.Isolation = func() (weaker, err error) { return errors.New("user namespaces are off"), nil }
	wantFaults(t, d)
	d.Isolation = func() (weaker, err error) { return nil, errors.New("there is no Landlock either") }
	wantFaults(t, d, "server plain")
	if open := d.OpenProblems(t.Context(), d.SlowChecks); len(open) != 1 || open[0].Server != "plain" {
		t.Errorf("open: %+v", open)
	}
}

func TestADamagedRecordHidesNoOtherServersFault(t *testing.T) {
	d := newDoctor(t, disk{"/h/db": {Mode: 0o600, Owner: 1000}}, server.Record{ID: server.ID{Agent: "nova", Name: "notes"}, Status: server.NeedsSignIn, Remote: &server.Remote{}})
	if err := d.Store.Update(t.Context(), func(tx ports.Tx) error { return tx.Put(string(vault.Servers), "nova/files", []byte("damaged")) }); err != nil {
		t.Fatal(err)
	}
	wantFaults(t, d, "store files", "server notes")
}

func TestOpenProblemsAreThoseOfAFullCheck(t *testing.T) {
	notes := server.ID{Agent: "nova", Name: "notes"}
	d := newDoctor(t, disk{"/h/db": {Mode: 0o600, Owner: 1000}}, server.Record{ID: notes, Status: server.NeedsSignIn, Remote: &server.Remote{URL: secret.New("https://notes.test/key")}})
	if err := d.Vault.Update(t.Context(), func(tx vault.Tx) error { return vault.PausedAgents.Put(tx, "nova", vault.Pause{}) }); err != nil {
		t.Fatal(err)
	}
	edited := audit.Report{Findings: []audit.Finding{{File: "log", Line: 2}}}
	d.VerifyAudit = func(context.Context) (audit.Report, error) { return edited, nil }
	d.Subscriptions = func(context.Context, string) ([]subscription.Report, error) {
		return []subscription.Report{
			{ID: "fine", Status: subscription.Active, Health: subscription.Healthy},
			{ID: "skips", Agent: "nova", Status: subscription.Active, Health: subscription.Gapped},
			{ID: "waits", Status: subscription.Active, Health: subscription.Unavailable},
			{ID: "fails", Agent: "nova", Status: subscription.Active, Health: subscription.Failing, Problem: "down"},
			{ID: "ended", Agent: "nova", Status: subscription.Terminated, Problem: "refused"},
		}, nil
	}
	d.Work = func(context.Context, string) ([]autopilot.RuleReport, []autopilot.ResponsibilityReport, error) {
		rule := func(name string, failures int, status autopilot.Status) autopilot.RuleReport {
			return autopilot.RuleReport{Rule: autopilot.Rule{Name: name}, Activity: autopilot.Activity{Failures: failures, Status: status}}
		}
		responsibility := func(name string, status autopilot.Status) autopilot.ResponsibilityReport {
			return autopilot.ResponsibilityReport{Responsibility: autopilot.Responsibility{Name: name}, Activity: autopilot.Activity{Status: status}}
		}
		spent := rule("spent", 0, autopilot.BudgetSpent)
		spent.Waiting = 1
		return []autopilot.RuleReport{spent, rule("done", 0, autopilot.BudgetSpent), rule("four", 4, autopilot.Active), rule("five", 5, autopilot.Active), rule("off", 5, autopilot.Paused)},
			[]autopilot.ResponsibilityReport{responsibility("paused", autopilot.Paused), responsibility("failing", autopilot.Failing)}, nil
	}

	var got []string
	all := d.Check(t.Context(), "")
	for _, open := range d.OpenProblems(t.Context(), d.SlowChecks) {
		got = append(got, string(open.Level)+" "+commandline.Command(open.Remedies[0]))
		same := func(f doctor.Finding) bool {
			return f.Level == open.Level && f.Detail == open.Detail && f.Code == open.Code
		}
		if !slices.ContainsFunc(all, same) || !strings.Contains(open.Mend, commandline.Command(open.Remedies[0])) {
			t.Errorf("a full check lacks this, or its remedy is not worded: %+v", open)
		}
	}
	want := []string{
		"fault toolgate audit verify",
		"warning toolgate agent resume nova",
		"fault toolgate connect notes --agent nova",
		"warning toolgate events list --agent nova",
		"fault toolgate events retry fails --agent nova",
		"fault toolgate events retry ended --agent nova",
		"warning toolgate autopilot list",
		"fault toolgate autopilot log five",
		"fault toolgate responsibility resume failing",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestAdviceOnTheSetupIsNoOpenProblem(t *testing.T) {
	d := newDoctor(t, disk{"/h/db": {Mode: 0o644, Owner: 1000}})
	if warnings, open := d.Check(t.Context(), "").Count(doctor.Warning), d.OpenProblems(t.Context(), d.SlowChecks); warnings == 0 || len(open) > 0 {
		t.Errorf("%d warnings, and open: %+v", warnings, open)
	}
}

func TestAFaultsRemedyIsTheOneThatMendsIt(t *testing.T) {
	moved := server.NewCommand([]string{"node", "--no-warnings", "/srv/s.js"})
	writes := server.NewCommand([]string{"npx", "bundler", "--out", "/srv/out.js"})
	keyed := &server.Remote{Auth: server.AuthNone, Headers: []server.Header{{Name: "X-Api-Key", Value: secret.New("old")}}}
	d := newDoctor(t, disk{"/h/db": {Mode: 0o600, Owner: 1000}},
		server.Record{ID: server.ID{Agent: "nova", Name: "moved"}, Status: server.Local, Command: &moved},
		server.Record{ID: server.ID{Agent: "nova", Name: "writes"}, Status: server.Local, Command: &writes},
		server.Record{ID: server.ID{Agent: "nova", Name: "keyed"}, Status: server.NeedsSignIn, Remote: keyed})
	wantFaults(t, d, "server keyed", "server moved")
	for _, want := range []string{"toolgate set moved --agent nova --arg 2=FILE", "toolgate set keyed --agent nova --header X-Api-Key"} {
		if report := d.Check(t.Context(), ""); !slices.ContainsFunc(report, func(f doctor.Finding) bool { return strings.Contains(f.Mend, want) }) {
			t.Errorf("no remedy has %s: %+v", want, report)
		}
	}
}
