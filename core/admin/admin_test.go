package admin_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/adapters/commandline"
	"github.com/toolgate/toolgate/core/admin"
	"github.com/toolgate/toolgate/core/admin/accounts"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/registry/install"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/fixtures/fakes/memory"
	"github.com/toolgate/toolgate/ports"
)

var (
	root   = accounts.Caller{User: accounts.User{Name: "root", Role: accounts.Admin}}
	member = accounts.Caller{User: accounts.User{Name: "ada", Role: accounts.Member}}
	noon   = time.Date(2027, 1, 1, 12, 0, 0, 0, time.UTC)
)

// trail is an audit log with a past, which counts how much of it is read.
type trail struct {
	memory.AuditLog
	past []audit.Record
	read int
}

func (l *trail) Follow(ctx context.Context, f audit.Filter, last int) iter.Seq2[audit.Record, error] {
	return l.Records(ctx, f, last)
}

func (*trail) Verify(context.Context) (audit.Report, error) { return audit.Report{}, nil }

func (l *trail) Records(_ context.Context, _ audit.Filter, last int) iter.Seq2[audit.Record, error] {
	return func(yield func(audit.Record, error) bool) {
		for _, record := range l.past[max(0, len(l.past)-last):] {
			if l.read++; !yield(record, nil) {
				return
			}
		}
	}
}

func (l *trail) add(n int, at time.Time, event audit.Event, verdict string) {
	for range n {
		l.past = append(l.past, audit.Record{Time: at, Event: event, Verdict: verdict})
	}
}

func TestCountsCoverTheirSpanWithoutReadingTheWholeLog(t *testing.T) {
	log, first := &trail{}, noon.Add(-time.Hour)
	log.add(50_000, first.Add(-1), audit.ToolCalled, "allow")
	log.add(3000, first, audit.ToolCalled, "allow")
	log.add(2, noon.Add(-1), audit.ToolRefused, "ask")
	log.add(1, noon, audit.ToolRefused, "block")
	log.add(1, noon, audit.ToolApproval, "denied")
	log.add(1, noon.Add(time.Hour), audit.ToolCalled, "allow") // from before a clock was set back
	api := admin.New(admin.Dependencies{Audit: log, Now: func() time.Time { return noon.Add(time.Minute) }})

	got, err := admin.AuditCounts.Call(t.Context(), api, root, admin.CountFilter{Buckets: 2})
	if diff := cmp.Diff([]admin.Bucket{{Start: first, Allow: 3000, Ask: 2}, {Start: noon, Block: 1}}, got.Buckets); err != nil || diff != "" || log.read > 10_000 {
		t.Errorf("%v, after reading %d (-want +got):\n%s", err, log.read, diff)
	}
	for p, blamed := range map[admin.CountFilter]string{
		{Buckets: 1000, Step: "744h"}: "", {Buckets: 1001}: "buckets", {Buckets: -1}: "buckets", {Step: "745h"}: "step", {Step: "1ms"}: "step",
	} {
		if _, err := admin.AuditCounts.Call(t.Context(), api, root, p); problem.FieldOf(err) != blamed {
			t.Errorf("%+v: %v", p, err)
		}
	}
}

func TestAChangeThatCannotBeAuditedDoesNotRun(t *testing.T) {
	log, full := &trail{}, errors.New("the disk is full")
	book := accounts.New(memory.NewVault(), &memory.AuditLog{}, time.Now)
	log.Fail(full)
	_, err := admin.UserAdd.Call(t.Context(), admin.New(admin.Dependencies{Audit: log, Accounts: book}), root, admin.NewUser{Name: "eve", Role: accounts.Admin})
	if users, _ := book.Users(t.Context()); !errors.Is(err, full) || len(users) > 0 {
		t.Errorf("%v, with users %v", err, users)
	}
}

// intranet notes what it is asked for, and refuses as the guard does a private name.
type intranet []string

func (n *intranet) Fetch(_ context.Context, url secret.Text, _ int) ([]byte, error) {
	*n = append(*n, url.Reveal())
	return nil, fmt.Errorf("%s (10.1.2.3) is on a private network", url.Reveal())
}

func TestAMemberNeitherReachesNorMapsThePrivateNetwork(t *testing.T) {
	var asked intranet
	api := admin.New(admin.Dependencies{
		Fetcher: func([]string) ports.Fetcher { return &asked },
		Servers: install.New(install.Config{CommandLine: commandline.Relays{}}),
	})
	preview := func(caller accounts.Caller, url string) error {
		_, err := admin.ImportPreview.Call(t.Context(), api, caller, admin.Import{Agent: "nova", Source: admin.Source{URL: secret.New(url)}})
		return err
	}
	for _, url := range []string{"https://10.1.2.3/", "https://[::ffff:127.0.0.1]/", "https://[fd00::1]/", "app.localhost/x", "http://wiki.test/"} {
		if err := preview(member, url); !errors.Is(err, admin.ErrForbidden) || len(asked) > 0 {
			t.Errorf("%s: %v, after asking for %v", url, err, asked)
		}
	}
	if err := preview(member, "https://wiki.test/"); len(asked) != 1 || strings.Contains(err.Error(), "10.1.2.3") {
		t.Errorf("a member is told: %v", err)
	}
	if err := preview(root, "https://wiki.test/"); !strings.Contains(err.Error(), "10.1.2.3") {
		t.Errorf("an administrator is told: %v", err)
	}
}
