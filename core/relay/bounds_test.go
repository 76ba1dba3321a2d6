package relay_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/fixtures/fakes/transcript"
	"github.com/toolgate/toolgate/ports"
)

func TestAServerHas256QuestionsOpenAtMost(t *testing.T) {
	transcript.Run(t, nil, func(s *transcript.Session) {
		s.OpenLegacy(`{"sampling":{}}`)
		var script strings.Builder
		for id := range 256 {
			fmt.Fprintf(&script, "S> {\"id\":%d,\"method\":\"roots/list\"}\nC< {\"id\":%[1]d}\n", id)
		}
		s.Play(script.String() + `
			S> {"id":256,"method":"roots/list"}
			S< {"id":256,"error":{"message":"~too many"}}`)
	})
}

func TestATranslatedRequestTakes100FurtherRoundsAtMost(t *testing.T) {
	for rounds, want := range map[int]string{100: `"result"`, 101: "after 100 rounds"} {
		transcript.Run(t, nil, func(s *transcript.Session) {
			openLegacyToModern(s)
			s.Server = func(jsonrpc.Message) string {
				if rounds--; rounds < 0 {
					return `"result":{"resultType":"complete","content":[]}`
				}
				return `"result":{"resultType":"input_required","requestState":"s"}`
			}
			s.Input <- []ports.Frame{{Text: []byte(`{"jsonrpc":"2.0","id":4,"method":"tools/call","params":{"name":"put"}}`)}}
			time.Sleep(time.Minute)
			if toClient, _ := s.Received(); !strings.Contains(strings.Join(toClient, ""), want) {
				t.Errorf("got %s, want %s", toClient, want)
			}
		})
	}
}
