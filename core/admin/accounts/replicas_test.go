package accounts_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/toolgate/toolgate/core/admin/accounts"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/fixtures/fakes/memory"
)

// laggingStore reports a new revision only once it has caught up.
type laggingStore struct {
	*memory.Store
	revision uint64
}

func (l *laggingStore) Revision(...string) (uint64, error) { return l.revision, nil }

func twoReplicas(now *time.Time) (replicas [2]*accounts.Directory) {
	store, keys := memory.NewStore(), &memory.Keys{}
	for i := range replicas {
		own := &laggingStore{Store: store}
		replicas[i] = accounts.New(vault.New(own, keys), &memory.AuditLog{}, func() time.Time { return *now })
		replicas[i].UseSharedStore(func(context.Context) (err error) {
			own.revision, err = store.Revision()
			return err
		})
	}
	return replicas
}

func TestATokenWorksOnAReplicaThatHasNotCaughtUp(t *testing.T) {
	replicas := twoReplicas(new(time.Now()))
	if _, err := replicas[1].ByToken(t.Context(), secret.New("tgt_wrong")); !errors.Is(err, accounts.ErrUnauthenticated) {
		t.Fatalf("got %v", err)
	}
	_, token, err := replicas[0].CreateToken(t.Context(), accounts.Token{Agent: "nova"})
	if caller, refusal := replicas[1].ByToken(t.Context(), token); err != nil || refusal != nil || caller.Agent != "nova" {
		t.Errorf("got %v, %v, %v", caller, err, refusal)
	}
}

func TestReplicasKeepEachOthersSetupCodesAndShareTheLimitOnWrongPasswords(t *testing.T) {
	now, password := time.Now(), secret.New("correct horse battery")
	replicas := twoReplicas(&now)
	first, _ := replicas[0].NewSetupCode(t.Context())
	second, _ := replicas[1].NewSetupCode(t.Context())
	if _, err := replicas[1].CreateFirstAdmin(t.Context(), first, "ada", password, "peer"); err != nil || replicas[0].CheckSetupCode(t.Context(), second) == nil {
		t.Fatalf("the first code got %v, or the second outlasted it", err)
	}
	try := func(replica int, password secret.Text, want error) {
		t.Helper()
		if _, err := replicas[replica%2].SignIn(t.Context(), "ada", password, "peer"); !errors.Is(err, want) {
			t.Fatalf("got %v, want %v", err, want)
		}
	}
	try(0, password, nil)
	for i := range 5 {
		try(i, secret.New("wrong"), accounts.ErrWrongPassword)
	}
	try(1, password, accounts.ErrThrottled)
	now = now.Add(15 * time.Minute)
	try(1, password, nil)
}
