//go:build !race

package gate_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/fixtures/fakes/transcript"
	"github.com/toolgate/toolgate/ports"
)

func TestTheGateReads64MiBOfAToolListAtMost(t *testing.T) {
	transcript.Run(t, transcript.ByEffect(policy.Delete, policy.Block), func(s *transcript.Session) {
		s.OpenLegacy(`{}`)
		s.Play(`
			S> {"method":"notifications/tools/list_changed"}
			C< {}`)
		pages := 0
		s.Server = func(jsonrpc.Message) string {
			pages++
			return fmt.Sprintf(`"result":{"tools":[{"name":"t%d","description":"%s"}],"nextCursor":"%[1]d"}`, pages, strings.Repeat("x", 16<<20-200))
		}
		s.Input <- []ports.Frame{{Text: []byte(`{"jsonrpc":"2.0","id":4,"method":"tools/call","params":{"name":"put"}}`)}}
		if toClient, _ := s.Received(); pages != 5 || !strings.Contains(fmt.Sprint(toClient), "64 MiB") {
			t.Errorf("%d pages were read, and the client got %s", pages, toClient)
		}
	})
}
