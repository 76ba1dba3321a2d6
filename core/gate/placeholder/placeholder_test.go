package placeholder

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/gate/redact"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/fixtures/fakes/memory"
	"github.com/toolgate/toolgate/ports"
)

const held = "held-by-toolgate-itself"

var (
	token     = "ghp_" + strings.Repeat("a1B2c3", 6)
	readFile  = redact.Origin{Agent: "nova", Server: "files", Tool: "read_file"}
	detectAll = agent.Redaction{Detect: []string{agent.DetectSecrets, agent.DetectPersonal}}
)

type countingStore struct {
	*memory.Store
	updates int
}

func (s *countingStore) Update(ctx context.Context, write func(ports.Tx) error) error {
	s.updates++
	return s.Store.Update(ctx, write)
}

type fixture struct {
	*testing.T
	store  *countingStore
	vault  *vault.Vault
	values *Store
	now    time.Time
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{T: t, store: &countingStore{Store: memory.NewStore()}, now: time.Date(2026, 12, 31, 0, 0, 0, 0, time.UTC)}
	f.vault = vault.New(f.store, &memory.Keys{})
	f.values = f.anotherProcess()
	return f
}

func (f *fixture) anotherProcess() *Store {
	return NewStore(f.vault, func() time.Time { return f.now })
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

// read returns what the agent sees of a text, as a JSON string.
func (f *fixture) read(text string) rawjson.Value {
	key, err := f.values.Key(f.Context(), "nova")
	f.must(err)
	r := redact.New(redact.Options{Credentials: []secret.Text{secret.New(held)}, Settings: detectAll, Key: key})
	m, findings := r.Message(jsonrpc.NewResult(jsonrpc.ID("1"), rawjson.Object{}.With("v", rawjson.String(text))), "other")
	f.must(f.values.Remember(f.Context(), readFile, findings))
	return m.Body.Get("v")
}

// remember stores made-up findings, numbered from first, and returns the first one's placeholder.
func (f *fixture) remember(first, count, size int) rawjson.Value {
	var findings []redact.Finding
	for n := first; n < first+count; n++ {
		value := secret.New(`"` + strings.Repeat("v", size) + `"`)
		findings = append(findings, redact.Finding{Kind: redact.Custom, Placeholder: fmt.Sprintf("<REDACT:CUSTOM:%08x>", n), Digest: fmt.Sprint(n, size), Value: value})
	}
	f.now = f.now.Add(time.Second)
	f.must(f.values.Remember(f.Context(), readFile, findings))
	return rawjson.String(findings[0].Placeholder)
}

func (f *fixture) wantRestored(v rawjson.Value, want string) {
	f.Helper()
	if got, _, err := f.anotherProcess().Restore(f.Context(), "nova", v); !got.Is(want) {
		f.Errorf("%s became %.80s, %v", v, got, err)
	}
}

func (f *fixture) wantRefused(agent string, v rawjson.Value, advice string) {
	f.Helper()
	got, origins, err := f.values.Restore(f.Context(), agent, v)
	if got != nil || origins != nil || !errors.Is(err, errUnusable) || !strings.Contains(err.Error(), advice) {
		f.Errorf("%s became %.80s, %v; want a refusal with %q", v, got, err, advice)
	}
}

// rows returns the stored values' keys and sealed contents.
func (f *fixture) rows() (rows []string) {
	f.must(f.store.View(f.Context(), func(tx ports.Tx) error {
		for key, sealed := range tx.Scan("placeholders", "") {
			rows = append(rows, key+string(sealed))
		}
		return nil
	}))
	return rows
}

func TestAFileIsReadRedactedAndWrittenBackIntact(t *testing.T) {
	f := newFixture(t)
	file := "TOKEN=" + token + "\nOWNER=ada@example.com,bob@example.com\n# like <REDACT:TOKEN:1a2b3c4d>\n"
	seen := f.read(file)
	asGoWritesIt := rawjson.Value(strings.NewReplacer("<", `\u003c`, ">", `\u003e`).Replace(string(seen)))
	f.wantRestored(seen, file)
	f.wantRestored(asGoWritesIt, file)

	_, origins, _ := f.values.Restore(t.Context(), "nova", seen)
	if diff := cmp.Diff("[TOKEN from files.read_file EMAIL from files.read_file LITERAL from files.read_file]", fmt.Sprint(origins)); diff != "" {
		t.Error(diff)
	}
	for _, telling := range []string{token, "ada@", "TOKEN", "read_file", string(f.read(token)[15:23])} {
		if rows := f.rows(); len(rows) != 4 || strings.Contains(strings.Join(rows, ""), telling) {
			t.Errorf("%d rows, which must not show %q", len(rows), telling)
		}
	}
}

func TestOnlyTheAgentsOwnLivingPlaceholdersAreRestored(t *testing.T) {
	f := newFixture(t)
	seen := f.read(token)
	f.wantRefused("other", seen, "read the value's source again")
	f.wantRefused("nova", rawjson.Array(seen, rawjson.String("<REDACT:TOKEN:1a2b3c4d>")), "<REDACT:TOKEN:1a2b3c4d>")
	f.now = f.now.Add(lifetime - time.Millisecond)
	f.wantRestored(seen, token)
	f.now = f.now.Add(time.Millisecond)
	f.wantRefused("nova", seen, "expired")
	if f.read("ada@example.com"); len(f.rows()) != 1 {
		t.Error("the expired value is still stored")
	}
}

func TestCredentialsAreNeverStoredOrRestored(t *testing.T) {
	f := newFixture(t)
	if f.wantRefused("nova", f.read(held), "credential"); len(f.rows()) > 0 {
		t.Error("a credential was stored")
	}

	earlier, id := f.read(token), server.ID{Agent: "nova", Name: "github"}
	f.must(f.vault.Update(t.Context(), func(tx vault.Tx) error {
		return vault.Servers.Put(tx, id.Key(), server.Record{ID: id, Remote: &server.Remote{Token: secret.New(token)}})
	}))
	f.wantRefused("nova", earlier, "credential")

	later := f.read(token + "2")
	f.must(f.vault.Update(t.Context(), func(tx vault.Tx) error { return vault.Servers.Delete(tx, id.Key()) }))
	f.wantRefused("nova", later, "credential")
}

func TestAMessageCostsOneWriteAndAKnownOneNone(t *testing.T) {
	f := newFixture(t)
	f.read("nothing")
	for _, step := range []struct {
		after  time.Duration
		writes int
	}{{0, 1}, {lifetime/2 - time.Second, 0}, {time.Second, 1}, {time.Second, 0}} {
		f.now, f.store.updates = f.now.Add(step.after), 0
		if f.read(token + " ada@example.com"); f.store.updates != step.writes {
			t.Errorf("at %s: %d writes, want %d", f.now, f.store.updates, step.writes)
		}
	}
}

func TestAPlaceholderThatTwoValuesHaveHadIsRefused(t *testing.T) {
	f := newFixture(t)
	shared := f.remember(0, 1, 1)
	f.remember(0, 1, 2)
	f.wantRefused("nova", shared, "two different values")
	f.now = f.now.Add(lifetime - time.Hour)
	f.remember(0, 1, 1)
	f.wantRefused("nova", shared, "two different values")
}

func TestTheOldestValuesAreEvictedAtTheLimits(t *testing.T) {
	for _, limit := range []struct{ count, size int }{
		{maxValues, 1},
		{maxBytes / maxValueSize, maxValueSize},
	} {
		f, value := newFixture(t), strings.Repeat("v", limit.size)
		oldest := f.remember(0, 1, limit.size)
		second := f.remember(1, limit.count-1, limit.size)
		f.wantRestored(oldest, value)
		f.wantRestored(f.remember(limit.count, 1, 1), "v")
		f.wantRefused("nova", oldest, "unknown")
		f.wantRestored(second, value)
	}
	f := newFixture(t)
	f.wantRefused("nova", f.remember(0, 1, maxValueSize+1), "unknown")
	if f.remember(0, maxValues+1, 1); len(f.rows()) != maxValues {
		t.Errorf("one message stored %d values", len(f.rows()))
	}
}

func TestRemovingAnAgentDeletesItsValues(t *testing.T) {
	f := newFixture(t)
	seen := f.read(token)
	f.must(f.vault.Update(t.Context(), func(tx vault.Tx) error { return vault.Remove(tx, server.ID{Agent: "nova"}) }))
	f.wantRefused("nova", seen, "unknown")
	f.wantRestored(f.read(token), token)
}

func TestAFailingStoreStopsOnlyWhatNeedsIt(t *testing.T) {
	f, broken := newFixture(t), errors.New("disk full")
	seen := f.read(token)
	f.store.Fail(broken)
	f.wantRestored(rawjson.String("plain"), "plain")
	if _, _, err := f.values.Restore(t.Context(), "nova", seen); !errors.Is(err, broken) {
		t.Errorf("Restore: %v", err)
	}
	if err := f.values.Remember(t.Context(), readFile, []redact.Finding{{Kind: redact.Token, Value: secret.New(`"x"`)}}); !errors.Is(err, broken) {
		t.Errorf("Remember: %v", err)
	}
}
