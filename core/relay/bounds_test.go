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

func TestAServerHas256QuestionsOpenAtMost(t *testing.T) {
	run(t, nil, func(r *rig) {
		r.openLegacy(`{"sampling":{}}`)
		var transcript strings.Builder
		for id := range 256 {
			fmt.Fprintf(&transcript, "S> {\"id\":%d,\"method\":\"roots/list\"}\nC< {\"id\":%[1]d}\n", id)
		}
		r.play(transcript.String() + `
			S> {"id":256,"method":"roots/list"}
			S< {"id":256,"error":{"message":"~too many"}}`)
	})
}

func TestATranslatedRequestTakes100FurtherRoundsAtMost(t *testing.T) {
	for rounds, want := range map[int]string{100: `"result"`, 101: "after 100 rounds"} {
		run(t, nil, func(r *rig) {
			r.openLegacyToModern()
			r.server = func(jsonrpc.Message) string {
				if rounds--; rounds < 0 {
					return `"result":{"resultType":"complete","content":[]}`
				}
				return `"result":{"resultType":"input_required","requestState":"s"}`
			}
			r.input <- []ports.Frame{{Text: []byte(`{"jsonrpc":"2.0","id":4,"method":"tools/call","params":{"name":"put"}}`)}}
			time.Sleep(time.Minute)
			if toClient, _ := r.received(); !strings.Contains(strings.Join(toClient, ""), want) {
				t.Errorf("got %s, want %s", toClient, want)
			}
		})
	}
}

func TestAListHas1024TasksAtMost(t *testing.T) {
	for tasks, want := range map[int]string{1024: `"result":{}`, 1025: `"error":{"message":"~too many tasks"}`} {
		run(t, nil, func(r *rig) {
			r.withOthersTasks()
			r.openLegacy(`{}`)
			r.play(`
				C> {"id":1,"method":"tasks/list"}
				S< {"id":1}
				S> {"id":1,"result":{"tasks":[` + strings.Repeat(`{"taskId":"t"},`, tasks-1) + `{"taskId":"t"}]}}
				C< {"id":1,` + want + `}`)
		})
	}
}

func TestADialogShows8KiBOfArguments(t *testing.T) {
	for size, want := range map[int]string{8 << 10: `x\"}`, 8<<10 + 1: "CUT SHORT: 1 more bytes"} {
		run(t, byEffect(policy.Delete, policy.Ask), func(r *rig) {
			r.openLegacy(`{"elicitation":{}}`)
			r.server = func(jsonrpc.Message) string { return `"result":{"tools":` + tools + `}` }
			r.play(`
				C> {"id":1,"method":"tools/call","params":{"name":"shred","arguments":{"a":"` + strings.Repeat("x", size-len(`{"a":""}`)) + `"}}}
				C< {"method":"elicitation/create","params":{"message":"~` + want + `"}}`)
		})
	}
}
