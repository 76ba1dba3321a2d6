package relay_test

import (
	"testing"
	"time"

	"github.com/toolgate/toolgate/core/gate"
	"github.com/toolgate/toolgate/core/gate/gatestore"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/server"
)

// withOthersTasks has the server know the tasks of another agent and of another lane.
func (r *rig) withOthersTasks() {
	r.config.Tasks = &gatestore.Tasks{Vault: r.vault, Now: time.Now}
	r.check(r.config.Tasks.Remember(r.Context(), gate.TaskOwner{Server: server.ID{Agent: "vega", Name: serverID.Name}}, "vega's"))
	r.check(r.config.Tasks.Remember(r.Context(), gate.TaskOwner{Server: serverID, Lane: policy.Explore}, "explorer's"))
}

func TestALegacyClientReachesOnlyItsOwnTasks(t *testing.T) {
	run(t, nil, func(r *rig) {
		r.withOthersTasks()
		r.openLegacy(`{}`)
		r.play(`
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
	run(t, nil, func(r *rig) {
		r.withOthersTasks()
		r.openModern()
		r.play(`
			C> {"id":1,"method":"tools/call","params":{"name":"put",` + modern + `}}
			S< {"id":1}
			S> {"id":1,"result":{"resultType":"task","taskId":"own"}}
			C< {"id":1,"result":{"taskId":"own"}}
			C> {"id":2,"method":"tasks/update","params":{"taskId":"vega's",` + modern + `}}
			C< {"id":2,"error":{"code":-32602}}
			C> {"id":3,"method":"subscriptions/listen","params":{"notifications":{"taskIds":["vega's","own"]},` + modern + `}}
			S< {"id":3,"params":{"notifications":{"taskIds":["own"]}}}`)
	})
}
