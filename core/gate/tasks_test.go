package gate_test

import (
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/gate/gatestore"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/fixtures/fakes/transcript"
)

// withOthersTasks has the server know the tasks of another agent and of another lane.
func withOthersTasks(s *transcript.Session) {
	s.Config.Tasks = &gatestore.Tasks{Vault: s.Vault, Now: time.Now}
	s.Check(s.Config.Tasks.Remember(s.Context(), gate.TaskOwner{Server: server.ID{Agent: "vega", Name: transcript.ServerID.Name}}, "vega's"))
	s.Check(s.Config.Tasks.Remember(s.Context(), gate.TaskOwner{Server: transcript.ServerID, Lane: policy.Explore}, "explorer's"))
}

func TestALegacyClientReachesOnlyItsOwnTasks(t *testing.T) {
	transcript.Run(t, nil, func(s *transcript.Session) {
		withOthersTasks(s)
		s.OpenLegacy(`{}`)
		s.Play(`
			C> {"id":1,"method":"tools/call","params":{"name":"put","task":{}}}
			S< {"id":1}
			S> {"id":1,"result":{"task":{"taskId":"own"}}}
			C< {"id":1,"result":{"task":{"taskId":"own"}}}
			C> {"id":2,"method":"tasks/list"}
			S< {"id":2}
			S> {"id":2,"result":{"tasks":[{"taskId":"vega's"},{"taskId":"own"},{"taskId":"explorer's"}]}}
			C< {"id":2,"result":{"tasks":[{"taskId":"own"}]}}
			C> {"id":3,"method":"tasks/result","params":{"taskId":"vega's"}}
			C< {"id":3,"error":{"code":-32602}}
			C> {"id":4,"method":"tasks/cancel","params":{"taskId":"explorer's"}}
			C< {"id":4,"error":{"code":-32602}}
			C> {"id":5,"method":"tasks/get","params":{"taskId":"own","TaskID":"vega's"}}
			C< {"id":5,"error":{"code":-32602}}
			C> {"id":6,"method":"tasks/result","params":{"taskId":"own"}}
			S< {"id":6}`)
	})
}

func TestAModernClientReachesOnlyItsOwnTasks(t *testing.T) {
	transcript.Run(t, nil, func(s *transcript.Session) {
		withOthersTasks(s)
		s.OpenModern()
		s.Play(`
			C> {"id":1,"method":"tools/call","params":{"name":"put",` + transcript.Modern + `}}
			S< {"id":1}
			S> {"id":1,"result":{"resultType":"task","taskId":"own"}}
			C< {"id":1,"result":{"taskId":"own"}}
			C> {"id":2,"method":"tasks/update","params":{"taskId":"vega's",` + transcript.Modern + `}}
			C< {"id":2,"error":{"code":-32602}}
			C> {"id":3,"method":"subscriptions/listen","params":{"notifications":{"taskIds":["vega's","own"]},` + transcript.Modern + `}}
			S< {"id":3,"params":{"notifications":{"taskIds":["own"]}}}`)
	})
}

func TestAListHas1024TasksAtMost(t *testing.T) {
	for tasks, want := range map[int]string{1024: `"result":{}`, 1025: `"error":{"message":"~too many tasks"}`} {
		transcript.Run(t, nil, func(s *transcript.Session) {
			withOthersTasks(s)
			s.OpenLegacy(`{}`)
			s.Play(`
				C> {"id":1,"method":"tasks/list"}
				S< {"id":1}
				S> {"id":1,"result":{"tasks":[` + strings.Repeat(`{"taskId":"t"},`, tasks-1) + `{"taskId":"t"}]}}
				C< {"id":1,` + want + `}`)
		})
	}
}
