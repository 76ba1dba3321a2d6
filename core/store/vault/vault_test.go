package vault_test

import (
	"bytes"
	"errors"
	"io/fs"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/fixtures/fakes/memory"
	"github.com/toolgate/toolgate/ports"
)

var tokens = vault.Declare[secret.Text]("secrets", vault.HomeOwned, vault.FromBackup)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func put(t *testing.T, v *vault.Vault, key, value string) error {
	return v.Update(t.Context(), func(tx vault.Tx) error { return tokens.Put(tx, key, secret.New(value)) })
}

func get(t *testing.T, v *vault.Vault, table vault.Table[secret.Text], key string) (text secret.Text, err error) {
	err = v.View(t.Context(), func(tx vault.Tx) (err error) {
		text, _, err = table.Get(tx, key)
		return err
	})
	return text, err
}

func wantError(t *testing.T, err error, reason string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), reason) || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v, want %q", err, reason)
	}
}

func TestSecretsComeBackInAnotherProcess(t *testing.T) {
	store, keys := memory.NewStore(), &memory.Keys{}
	for _, key := range []string{"a/2", "a/1", "b/1"} {
		must(t, put(t, vault.New(store, keys), key, "of "+key))
	}
	must(t, vault.New(store, keys).View(t.Context(), func(tx vault.Tx) error {
		got, err := tokens.List(tx, "a/")
		if diff := cmp.Diff([]secret.Text{secret.New("of a/1"), secret.New("of a/2")}, got) + cmp.Diff([]string{"b/1"}, tokens.Keys(tx, "b")); diff != "" {
			t.Error(diff)
		}
		return err
	}))
}

func TestASealedValueOpensOnlyUnchangedAndInItsPlace(t *testing.T) {
	store := memory.NewStore()
	v := vault.New(store, &memory.Keys{})
	must(t, put(t, v, "a", "hunter2"))
	must(t, store.Update(t.Context(), func(tx ports.Tx) error {
		sealed := tx.Get("secrets", "a")
		if bytes.Contains(sealed, []byte("hunter2")) {
			t.Error("stored in the clear")
		}
		flipped := bytes.Clone(sealed)
		flipped[len(flipped)/2] ^= 1
		return errors.Join(tx.Put("secrets", "moved", sealed), tx.Put("other", "a", sealed),
			tx.Put("secrets", "flipped", flipped), tx.Put("secrets", "short", sealed[:3]), tx.Put("secrets", "empty", nil))
	}))
	for _, key := range []string{"moved", "flipped", "short", "empty"} {
		_, err := get(t, v, tokens, key)
		wantError(t, err, "damaged or was altered")
	}
	_, err := get(t, v, "other", "a")
	wantError(t, err, "damaged or was altered")
	wantError(t, v.View(t.Context(), func(tx vault.Tx) error {
		_, _, err := vault.Table[int]("secrets").Get(tx, "a")
		return err
	}), "does not know")
}

func TestReadingMakesNoKey(t *testing.T) {
	keys := &memory.Keys{}
	_, err := get(t, vault.New(memory.NewStore(), keys), tokens, "a")
	must(t, err)
	if _, err := keys.Load(); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v", err)
	}
}

func TestALostOrWrongKeyIsNeverReplaced(t *testing.T) {
	store, right, lost, wrong := memory.NewStore(), &memory.Keys{}, &memory.Keys{}, &memory.Keys{}
	must(t, put(t, vault.New(store, right), "a", "hunter2"))
	_, err := wrong.Create()
	must(t, err)
	for keys, reason := range map[*memory.Keys]string{lost: "is missing", wrong: "not the one"} {
		v := vault.New(store, keys)
		_, readErr := get(t, v, tokens, "a")
		_, deriveErr := v.DeriveKey(t.Context(), "audit")
		for _, err := range []error{readErr, deriveErr, put(t, v, "a", "new")} {
			wantError(t, err, reason)
		}
	}
	if _, err := lost.Load(); err == nil {
		t.Error("a new key was made")
	}
	if got, err := get(t, vault.New(store, right), tokens, "a"); got.Reveal() != "hunter2" {
		t.Errorf("got %q, %v", got.Reveal(), err)
	}
}

func TestDerivedKeysDependOnKeyAndPurposeAlone(t *testing.T) {
	store, keys := memory.NewStore(), &memory.Keys{}
	derive := func(v *vault.Vault, purpose string) string {
		key, err := v.DeriveKey(t.Context(), purpose)
		must(t, err)
		return string(key)
	}
	first := derive(vault.New(store, keys), "a")
	if len(first) != 32 || first != derive(vault.New(store, keys), "a") || first == derive(vault.New(store, keys), "b") || first == derive(memory.NewVault(), "a") {
		t.Error("derived keys are not stable and distinct")
	}
}

func TestWatchReadsOncePerChangeAndServesNothingStale(t *testing.T) {
	store, reads := memory.NewStore(), 0
	v := vault.New(store, &memory.Keys{})
	current := vault.Watch(v, func(tx vault.Tx) (string, error) {
		reads++
		text, _, err := tokens.Get(tx, "a")
		return text.Reveal(), err
	})
	for i, want := range []string{"one", "two"} {
		must(t, put(t, v, "a", want))
		for range 3 {
			if got, err := current(t.Context()); got != want || reads != i+1 {
				t.Errorf("got %q, %v after %d reads", got, err, reads)
			}
		}
	}
	store.Fail(errors.New("broken"))
	if got, err := current(t.Context()); got != "" || err == nil {
		t.Errorf("a broken store gave %q, %v", got, err)
	}
	store.Fail(nil)
	if got, err := current(t.Context()); got != "two" {
		t.Errorf("a mended store gave %q, %v", got, err)
	}
}
