package manifest_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/registry/manifest"
)

func TestAJSONFileHas32MiBAtMost(t *testing.T) {
	// Past the limit it is not read, so only the other side needs a server.
	if _, err := manifest.Parse(make([]byte, 32<<20+1), manifest.Options{}); !strings.Contains(fmt.Sprint(err), "larger than 32 MiB") {
		t.Errorf("got %v", err)
	}
	const config = `{"mcpServers":{"s":{"command":"a"}}}`
	if _, err := manifest.Parse([]byte(config+strings.Repeat(" ", 32<<20-len(config))), manifest.Options{}); err != nil {
		t.Error(err)
	}
}

func TestAnEntryHas64KiBAtMost(t *testing.T) {
	for size, refused := range map[int]bool{64 << 10: false, 64<<10 + 1: true} {
		entry := `{"command":"` + strings.Repeat("a", size-len(`{"command":""}`)) + `"}`
		servers, err := manifest.Parse([]byte(`{"mcpServers":{"s":`+entry+`}}`), manifest.Options{})
		if err != nil || (servers[0].Obstacle.Reason == registry.TooLarge) != refused {
			t.Errorf("an entry of %d bytes: refused is not %t: %v", size, refused, err)
		}
	}
}
