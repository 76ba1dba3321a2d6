package vault_test

import (
	"testing"

	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/fixtures/stored"
)

func TestTheFirstVersionsRecordsOpen(t *testing.T) {
	stored.Opens(t, vault.PausedAgents)
	stored.Opens(t, vault.Policies)
	stored.Opens(t, vault.Skills)
	stored.Opens(t, vault.Journal)
}
