package vault_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/fixtures/fakes/memory"
)

func TestNoNewKeyIsCreatedWhileAFileNeedsTheLostOne(t *testing.T) {
	for content, refused := range map[string]bool{"sealed": true, "": false} {
		home := fstest.MapFS{"config.toml": {Data: []byte("# notes")}, "backups/old.backup": {Data: []byte(content)}}
		stored := &memory.Keys{}
		keys := vault.NeverReplaceKey(stored, home, []string{"*.jsonl", "backups/*.backup"})
		_, err := keys.Create()
		_, missing := stored.Load()
		if strings.Contains(fmt.Sprint(err), "backups/old.backup needs it") != refused || (missing != nil) != refused {
			t.Errorf("with the content %q: %v, and then %v", content, err, missing)
		}
		_, _ = stored.Create()
		if found, err := keys.Create(); len(found) != 1 || err != nil {
			t.Errorf("once the key is back: %d keys and %v", len(found), err)
		}
	}
}
