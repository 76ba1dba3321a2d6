//go:build !race

package relay_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/ports"
)

func TestABatchsAnswersHave64MiBAtMost(t *testing.T) {
	run(t, nil, func(r *rig) {
		r.openLegacy(`{}`)
		r.server = func(jsonrpc.Message) string { return `"result":{"a":"` + strings.Repeat("x", 32<<20-100) + `"}` }
		const ping = `{"jsonrpc":"2.0","method":"ping","id":`
		r.input <- []ports.Frame{{Text: []byte("[" + ping + "1}," + ping + "2}," + ping + "3}]")}}
		toClient, _ := r.received()
		if got := toClient[0]; strings.Count(got, `"result"`) != 2 || !strings.Contains(got, "exceed 64 MiB") {
			t.Errorf("got %s", strings.ReplaceAll(got, "x", ""))
		}
	})
}

func TestUnansweredRequestsHave128MiBAtMost(t *testing.T) {
	run(t, nil, func(r *rig) {
		r.openLegacy(`{}`)
		for id, size := range []int{64<<20 - 100, 64<<20 - 100, 100} {
			r.input <- []ports.Frame{{Text: fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%d,"method":"ping","params":{"a":"%s"}}`, id, strings.Repeat("x", size))}}
		}
		time.Sleep(11 * time.Second)
		if toClient, toServer := r.received(); len(toServer) != 2 || !strings.Contains(fmt.Sprint(toClient), "128 MiB") {
			t.Errorf("%d went on, and the client got %s", len(toServer), toClient)
		}
	})
}

func TestTheGateReads64MiBOfAToolListAtMost(t *testing.T) {
	run(t, byEffect(policy.Delete, policy.Block), func(r *rig) {
		r.openLegacy(`{}`)
		r.play(`
			S> {"method":"notifications/tools/list_changed"}
			C< {}`)
		pages := 0
		r.server = func(jsonrpc.Message) string {
			pages++
			return fmt.Sprintf(`"result":{"tools":[{"name":"t%d","description":"%s"}],"nextCursor":"%[1]d"}`, pages, strings.Repeat("x", 16<<20-200))
		}
		r.input <- []ports.Frame{{Text: []byte(`{"jsonrpc":"2.0","id":4,"method":"tools/call","params":{"name":"put"}}`)}}
		if toClient, _ := r.received(); pages != 5 || !strings.Contains(fmt.Sprint(toClient), "64 MiB") {
			t.Errorf("%d pages were read, and the client got %s", pages, toClient)
		}
	})
}
