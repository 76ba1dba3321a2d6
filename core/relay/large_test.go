//go:build !race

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

func TestABatchsAnswersHave64MiBAtMost(t *testing.T) {
	transcript.Run(t, nil, func(s *transcript.Session) {
		s.OpenLegacy(`{}`)
		s.Server = func(jsonrpc.Message) string { return `"result":{"a":"` + strings.Repeat("x", 32<<20-100) + `"}` }
		const ping = `{"jsonrpc":"2.0","method":"ping","id":`
		s.Input <- []ports.Frame{{Text: []byte("[" + ping + "1}," + ping + "2}," + ping + "3}]")}}
		toClient, _ := s.Received()
		if got := toClient[0]; strings.Count(got, `"result"`) != 2 || !strings.Contains(got, "exceed 64 MiB") {
			t.Errorf("got %s", strings.ReplaceAll(got, "x", ""))
		}
	})
}

func TestUnansweredRequestsHave128MiBAtMost(t *testing.T) {
	transcript.Run(t, nil, func(s *transcript.Session) {
		s.OpenLegacy(`{}`)
		for id, size := range []int{64<<20 - 100, 64<<20 - 100, 100} {
			s.Input <- []ports.Frame{{Text: fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%d,"method":"ping","params":{"a":"%s"}}`, id, strings.Repeat("x", size))}}
		}
		time.Sleep(11 * time.Second)
		if toClient, toServer := s.Received(); len(toServer) != 2 || !strings.Contains(fmt.Sprint(toClient), "128 MiB") {
			t.Errorf("%d went on, and the client got %s", len(toServer), toClient)
		}
	})
}
