package mcp_test

import (
	"strconv"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/rawjson"
)

func TestAClientThatUsesOurIDsGetsItsOwnAnswers(t *testing.T) {
	var sent []jsonrpc.Message
	mux := mcp.NewMux(func(m jsonrpc.Message) error { sent = append(sent, m); return nil }, nil)
	own := jsonrpc.NewID()
	number, err := strconv.ParseInt(string(own), 10, 32)
	if err != nil {
		t.Fatal(err)
	}
	next := jsonrpc.ID(rawjson.Int(number + 1)) // This is the id that would replace a repeated one.
	var got, want []string
	for i, id := range []jsonrpc.ID{own, next, own} {
		params := rawjson.Object{}.With("n", rawjson.Int(int64(i)))
		want = append(want, string(id)+string(params.Value()))
		mux.Call(t.Context(), jsonrpc.NewRequest(id, mcp.Ping, params), func(m jsonrpc.Message, _ error) {
			got = append(got, string(m.ID)+string(m.Body.Value()))
		})
	}
	for _, request := range sent {
		mux.Dispatch(jsonrpc.NewResult(request.ID, request.Body), nil)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
