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

// errNoTask answers a request for another owner's task, and one for a task that does not
// exist, so that the two cannot be told apart.
var errNoTask = &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: "this agent has started no such task in this lane"}

// restrictToOwnTasks keeps a request from reaching the tasks of others.
func (g *Gate) restrictToOwnTasks(s *snapshot, c *call) error {
	switch params := c.forward.Body; c.forward.Method {
	case mcp.GetTask, mcp.UpdateTask, mcp.CancelTask, mcp.TaskResult:
		own, err := g.ownTasks(s, c, []rawjson.Value{params.Get("taskId")})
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
			own, err := g.ownTasks(s, c, ids.Elements())
			c.forward = c.forward.With("notifications", filter.With("taskIds", rawjson.Array(own...)).Value())
			return err
		}
	}
	return nil
}

// startedTask returns the id of the task that an answer announces, or nil.
func startedTask(answer jsonrpc.Message) rawjson.Value {
	if answer.Body.Get("resultType").Is("task") {
		return answer.Body.Get("taskId")
	}
	return answer.Body.Get("task").Get("taskId")
}

// trackTasks records the owner of a task that an answer announces, and takes other owners'
// tasks out of a list.
func (g *Gate) trackTasks(s *snapshot, c *call, answer jsonrpc.Message) jsonrpc.Message {
	var err error
	if text, started := startedTask(answer).Text(); started {
		err = g.config.Tasks.Remember(g.lifetime, TaskOwner{s.Server.ID, c.principal.Lane}, text)
	} else if c.Message.Method == mcp.ListTasks {
		var own []rawjson.Value
		own, err = g.ownTasks(s, c, answer.Body.Get("tasks").Elements(), "taskId")
		answer = answer.With("tasks", rawjson.Array(own...))
	}
	if err != nil {
		return g.failure(c.Message.ID, fmt.Errorf("the request ran, but its answer is withheld: %w", err))
	}
	return answer
}

// ownTasks returns those values whose member at path is the id of a task that the caller
// started.
func (g *Gate) ownTasks(s *snapshot, c *call, values []rawjson.Value, path ...string) (own []rawjson.Value, err error) {
	if len(values) > maxTasks {
		return nil, errors.New("it names too many tasks")
	}
	ids := make([]string, len(values))
	for i, value := range values {
		ids[i], _ = value.Get(path...).Text()
	}
	owned, err := g.config.Tasks.Owned(g.lifetime, TaskOwner{s.Server.ID, c.principal.Lane}, ids...)
	for i, value := range values {
		if owned[i] {
			own = append(own, value)
		}
	}
	return own, err
}
