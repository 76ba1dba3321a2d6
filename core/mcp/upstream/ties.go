package upstream

import (
	"maps"
	"slices"
	"time"

	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
)

const (
	// taskLife is how long a task that nobody asks after keeps its server running.
	taskLife = time.Hour
	// maxTies bounds the tasks, and the subscriptions, that are remembered of one server.
	maxTies = 1024
)

// ties are what a client still expects of a server that has answered everything.
type ties struct {
	tasks     map[string]time.Time // when each was last heard of
	resources map[string]bool
	listens   int // for resources
}

func (t *ties) note(request, answer jsonrpc.Message, now time.Time) {
	if answer.Raw == nil || answer.Failed {
		return
	}
	switch request.Method {
	case mcp.Subscribe:
		t.resources = with(t.resources, string(request.Body.Get("uri")), true)
	case mcp.Unsubscribe:
		delete(t.resources, string(request.Body.Get("uri")))
	case mcp.CallTool:
		if id := answer.Body.Get("task").Get("taskId"); id != nil {
			t.tasks = with(t.tasks, string(id), now)
		} else if answer.Body.Get("resultType").Is("task") {
			t.tasks = with(t.tasks, string(answer.Body.Get("taskId")), now)
		}
	case mcp.GetTask, mcp.TaskResult, mcp.CancelTask:
		id := string(request.Body.Get("taskId"))
		// A legacy task's output is fetched only after it has ended.
		ended := mcp.VersionOf(request) != "" && slices.ContainsFunc([]string{"completed", "failed", "cancelled"}, answer.Body.Get("status").Is)
		if ended || request.Method != mcp.GetTask {
			delete(t.tasks, id)
		} else if _, known := t.tasks[id]; known {
			t.tasks[id] = now
		}
	}
}

func (t *ties) hasTasks(now time.Time) bool {
	maps.DeleteFunc(t.tasks, func(_ string, heard time.Time) bool { return now.Sub(heard) >= taskLife })
	return len(t.tasks) > 0
}

func (t *ties) subscribed() bool { return len(t.resources)+t.listens > 0 }

func with[V any](set map[string]V, key string, value V) map[string]V {
	if set == nil {
		set = map[string]V{}
	}
	if len(set) < maxTies {
		set[key] = value
	}
	return set
}
