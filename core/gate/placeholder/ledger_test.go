package placeholder_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/gate/placeholder"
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

type world struct {
	*testing.T
	store  *countingStore
	vault  *vault.Vault
	ledger *placeholder.Store
	now    time.Time
}

func newWorld(t *testing.T) *world {
	w := &world{T: t, store: &countingStore{Store: memory.NewStore()}, now: time.Date(2026, 12, 31, 0, 0, 0, 0, time.UTC)}
	w.vault = vault.New(w.store, &memory.Keys{})
	w.ledger = w.anotherProcess()
	return w
}

func (w *world) anotherProcess() *placeholder.Store {
	return placeholder.NewStore(w.vault, func() time.Time { return w.now })
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

// read returns what the agent sees of a text, as a JSON string.
func (w *world) read(text string) rawjson.Value {
	key, err := w.ledger.Key(w.Context(), "nova")
	w.must(err)
	r := redact.New(redact.Options{Credentials: []secret.Text{secret.New(held)}, Settings: detectAll, Key: key})
	m, findings := r.Message(jsonrpc.NewResult(jsonrpc.ID("1"), rawjson.Object{}.With("v", rawjson.String(text))), "other")
	w.must(w.ledger.Remember(w.Context(), readFile, findings))
	return m.Body.Get("v")
}

// remember stores made-up findings, numbered from first, and returns the first one's placeholder.
func (w *world) remember(first, count, size int) rawjson.Value {
	var findings []redact.Finding
	for n := first; n < first+count; n++ {
		value := secret.New(`"` + strings.Repeat("v", size) + `"`)
		findings = append(findings, redact.Finding{Kind: redact.Custom, Placeholder: fmt.Sprintf("<REDACT:CUSTOM:%08x>", n), Digest: fmt.Sprint(n, size), Value: value})
	}
	w.now = w.now.Add(time.Second)
	w.must(w.ledger.Remember(w.Context(), readFile, findings))
	return rawjson.String(findings[0].Placeholder)
}

func (w *world) wantRestored(v rawjson.Value, want string) {
	w.Helper()
	if got, _, err := w.anotherProcess().Restore(w.Context(), "nova", v); !got.Is(want) {
		w.Errorf("%s became %.80s, %v", v, got, err)
	}
}

func (w *world) wantRefused(agent string, v rawjson.Value, advice string) {
	w.Helper()
	got, origins, err := w.ledger.Restore(w.Context(), agent, v)
	if got != nil || origins != nil || !errors.Is(err, placeholder.ErrUnusable) || !strings.Contains(err.Error(), advice) {
		w.Errorf("%s became %.80s, %v; want a refusal with %q", v, got, err, advice)
	}
}

// rows returns the stored values' keys and sealed contents.
func (w *world) rows() (rows []string) {
	w.must(w.store.View(w.Context(), func(tx ports.Tx) error {
		for key, sealed := range tx.Scan("placeholders", "") {
			rows = append(rows, key+string(sealed))
		}
		return nil
	}))
	return rows
}

func TestAFileIsReadRedactedAndWrittenBackIntact(t *testing.T) {
	w := newWorld(t)
	file := "TOKEN=" + token + "\nOWNER=ada@example.com,bob@example.com\n# like <REDACT:TOKEN:1a2b3c4d>\n"
	seen := w.read(file)
	asGoWritesIt := rawjson.Value(strings.NewReplacer("<", `\u003c`, ">", `\u003e`).Replace(string(seen)))
	w.wantRestored(seen, file)
	w.wantRestored(asGoWritesIt, file)

	_, origins, _ := w.ledger.Restore(t.Context(), "nova", seen)
	if diff := cmp.Diff("[TOKEN from files.read_file EMAIL from files.read_file LITERAL from files.read_file]", fmt.Sprint(origins)); diff != "" {
		t.Error(diff)
	}
	for _, telling := range []string{token, "ada@", "TOKEN", "read_file", string(w.read(token)[15:23])} {
		if rows := w.rows(); len(rows) != 4 || strings.Contains(strings.Join(rows, ""), telling) {
			t.Errorf("%d rows, which must not show %q", len(rows), telling)
		}
	}
}

func TestOnlyTheAgentsOwnLivingPlaceholdersAreRestored(t *testing.T) {
	w := newWorld(t)
	seen := w.read(token)
	w.wantRefused("other", seen, "read the value's source again")
	w.wantRefused("nova", rawjson.Array(seen, rawjson.String("<REDACT:TOKEN:1a2b3c4d>")), "<REDACT:TOKEN:1a2b3c4d>")
	w.now = w.now.Add(placeholder.Lifetime - time.Millisecond)
	w.wantRestored(seen, token)
	w.now = w.now.Add(time.Millisecond)
	w.wantRefused("nova", seen, "expired")
	if w.read("ada@example.com"); len(w.rows()) != 1 {
		t.Error("the expired value is still stored")
	}
}

func TestCredentialsAreNeverStoredOrRestored(t *testing.T) {
	w := newWorld(t)
	if w.wantRefused("nova", w.read(held), "credential"); len(w.rows()) > 0 {
		t.Error("a credential was stored")
	}

	earlier, id := w.read(token), server.ID{Agent: "nova", Name: "github"}
	w.must(w.vault.Update(t.Context(), func(tx vault.Tx) error {
		return vault.Servers.Put(tx, id.Key(), server.Record{ID: id, Remote: &server.Remote{Token: secret.New(token)}})
	}))
	w.wantRefused("nova", earlier, "credential")

	later := w.read(token + "2")
	w.must(w.vault.Update(t.Context(), func(tx vault.Tx) error { return vault.Servers.Delete(tx, id.Key()) }))
	w.wantRefused("nova", later, "credential")
}

func TestAMessageCostsOneWriteAndAKnownOneNone(t *testing.T) {
	w := newWorld(t)
	w.read("nothing")
	for _, step := range []struct {
		after  time.Duration
		writes int
	}{{0, 1}, {placeholder.Lifetime/2 - time.Second, 0}, {time.Second, 1}, {time.Second, 0}} {
		w.now, w.store.updates = w.now.Add(step.after), 0
		if w.read(token + " ada@example.com"); w.store.updates != step.writes {
			t.Errorf("at %s: %d writes, want %d", w.now, w.store.updates, step.writes)
		}
	}
}

func TestAPlaceholderThatTwoValuesHaveHadIsRefused(t *testing.T) {
	w := newWorld(t)
	shared := w.remember(0, 1, 1)
	w.remember(0, 1, 2)
	w.wantRefused("nova", shared, "two different values")
	w.now = w.now.Add(placeholder.Lifetime - time.Hour)
	w.remember(0, 1, 1)
	w.wantRefused("nova", shared, "two different values")
}

func TestTheOldestValuesGiveWayAtTheLimits(t *testing.T) {
	for _, limit := range []struct{ count, size int }{
		{placeholder.MaxValues, 1},
		{placeholder.MaxBytes / placeholder.MaxValueSize, placeholder.MaxValueSize},
	} {
		w, value := newWorld(t), strings.Repeat("v", limit.size)
		oldest := w.remember(0, 1, limit.size)
		second := w.remember(1, limit.count-1, limit.size)
		w.wantRestored(oldest, value)
		w.wantRestored(w.remember(limit.count, 1, 1), "v")
		w.wantRefused("nova", oldest, "unknown")
		w.wantRestored(second, value)
	}
	w := newWorld(t)
	w.wantRefused("nova", w.remember(0, 1, placeholder.MaxValueSize+1), "unknown")
	if w.remember(0, placeholder.MaxValues+1, 1); len(w.rows()) != placeholder.MaxValues {
		t.Errorf("one message stored %d values", len(w.rows()))
	}
}

func TestForgetRemovesAnAgentsValues(t *testing.T) {
	w := newWorld(t)
	seen := w.read(token)
	w.must(w.vault.Update(t.Context(), func(tx vault.Tx) error { return vault.Remove(tx, server.ID{Agent: "nova"}) }))
	w.wantRefused("nova", seen, "unknown")
	w.wantRestored(w.read(token), token)
}

func TestAFailingStoreStopsOnlyWhatNeedsIt(t *testing.T) {
	w, broken := newWorld(t), errors.New("disk full")
	seen := w.read(token)
	w.store.Fail(broken)
	w.wantRestored(rawjson.String("plain"), "plain")
	if _, _, err := w.ledger.Restore(t.Context(), "nova", seen); !errors.Is(err, broken) {
		t.Errorf("Restore: %v", err)
	}
	if err := w.ledger.Remember(t.Context(), readFile, []redact.Finding{{Kind: redact.Token, Value: secret.New(`"x"`)}}); !errors.Is(err, broken) {
		t.Errorf("Remember: %v", err)
	}
}
