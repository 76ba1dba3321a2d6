package mcp_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/rawjson"
)

func TestAListenerGetsItsAcknowledgementFirstAndThenOnlyWhatItWants(t *testing.T) {
	var (
		listeners mcp.Listeners
		got       []string
	)
	listen := func(id, capability string, uris ...string) *mcp.Listener {
		l := &mcp.Listener{
			Request: jsonrpc.NewRequest(jsonrpc.ID(id), mcp.Listen, nil), URIs: uris,
			Lists: mcp.ListFilter(func(list mcp.List) bool { return list.Capability == capability }),
			Send:  func(m jsonrpc.Message) { got = append(got, string(mcp.SubscriptionOf(m))+" "+m.Method) },
		}
		listeners.Add(l)
		return l
	}
	update := func(uri string) {
		listeners.Notify(jsonrpc.NewNotification(mcp.ResourceUpdated, rawjson.Object{}.With("uri", rawjson.String(uri))))
	}
	for _, change := range []string{mcp.ToolsChanged, mcp.PromptsChanged, mcp.ToolsChanged} {
		listeners.AddPending(change)
	}
	first := listen("1", "tools", "file:///notes")
	update("file:///notes/today")
	update("file:///other")
	first.Acknowledge(first.Lists)
	listen("2", "prompts").Acknowledge(nil)
	listeners.Remove(first)
	update("file:///notes")
	listeners.Flush()

	want := []string{"1 " + mcp.Acknowledged, "1 " + mcp.ToolsChanged, "1 " + mcp.ResourceUpdated, "2 " + mcp.Acknowledged, "2 " + mcp.PromptsChanged}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
