package mcp

import (
	"errors"

	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/rawjson"
)

// LostEvent returns an empty occurrence in the place of one that could not be
// parsed. No request fails for it, so its subscriber has no other way to learn of the loss.
func LostEvent(err error) (_ jsonrpc.Message, lost bool) {
	bad, ok := errors.AsType[*jsonrpc.Malformed](err)
	if !ok || bad.Kind != jsonrpc.Notification || bad.Method != "notifications/events/event" {
		return jsonrpc.Message{}, false
	}
	return jsonrpc.NewNotification(bad.Method, rawjson.Object{}), true
}
