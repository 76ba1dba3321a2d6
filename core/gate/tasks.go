package gate

import (
	"errors"
	"fmt"

	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/rawjson"
)

// maxTasks bounds the tasks that one message may make the gate look up.
const maxTasks = 1024

// errNoTask is the same for a task of somebody else's and for one that does not exist.
var errNoTask = &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: "this agent has started no such task in this lane"}

func (v *view) taskOwner() TaskOwner { return TaskOwner{Server: v.Server.ID, Lane: v.lane} }

// confineTasks keeps a request from reaching the tasks of others.
func (g *Gate) confineTasks(v *view, c *call) error {
	switch params := c.forward.Body; c.forward.Method {
	case mcp.GetTask, mcp.UpdateTask, mcp.CancelTask, mcp.TaskResult:
		own, err := g.ownTasks(v, []rawjson.Value{params.Get("taskId")})
		if err == nil && (len(own) == 0 || params.CheckUnambiguous("taskId") != nil) {
			return errNoTask
		}
		return err
	case mcp.Listen:
		filter := params.Get("notifications").Object()
		if params.CheckUnambiguous("notifications") != nil || filter.CheckUnambiguous("taskIds") != nil {
			return refusal(malformedRule)
		}
		if ids := filter.Get("taskIds"); ids != nil {
			own, err := g.ownTasks(v, ids.Elements())
			c.forward = c.forward.With("notifications", filter.With("taskIds", rawjson.Array(own...)).Value())
			return err
		}
	}
	return nil
}

// noteTasks remembers the task that an answer announces, and takes those of others out of a list.
func (g *Gate) noteTasks(v *view, c *call, answer jsonrpc.Message) jsonrpc.Message {
	id := answer.Body.Get("task").Get("taskId")
	if answer.Body.Get("resultType").Is("task") {
		id = answer.Body.Get("taskId")
	}
	var err error
	if text, started := id.Text(); started {
		err = g.config.Tasks.Remember(g.life, v.taskOwner(), text)
	} else if c.Message.Method == mcp.ListTasks {
		var own []rawjson.Value
		own, err = g.ownTasks(v, answer.Body.Get("tasks").Elements(), "taskId")
		answer = answer.With("tasks", rawjson.Array(own...))
	}
	if err != nil {
		return jsonrpc.NewFailure(c.Message.ID, fmt.Errorf("the request ran, but its answer is withheld: %w", err))
	}
	return answer
}

// ownTasks returns the values that have, at path, the id of one of this agent's tasks.
func (g *Gate) ownTasks(v *view, values []rawjson.Value, path ...string) (own []rawjson.Value, err error) {
	if len(values) > maxTasks {
		return nil, errors.New("it names too many tasks")
	}
	ids := make([]string, len(values))
	for i, value := range values {
		ids[i], _ = value.Get(path...).Text()
	}
	owned, err := g.config.Tasks.Owned(g.life, v.taskOwner(), ids...)
	for i, value := range values {
		if owned[i] {
			own = append(own, value)
		}
	}
	return own, err
}
