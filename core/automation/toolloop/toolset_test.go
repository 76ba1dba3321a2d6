package toolloop

import (
	"context"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/ports"
)

// appServer lists one tool for the model and its page, and one for the page alone.
type appServer struct{ echoServer }

func (appServer) Call(_ context.Context, request jsonrpc.Message) jsonrpc.Message {
	return jsonrpc.NewResult(request.ID, rawjson.Value(`{"tools":[`+
		`{"name":"s__show","_meta":{"ui":{"visibility":["app","model"]}}},{"name":"s__tick","_meta":{"ui":{"visibility":["app"]}}}]}`).Object())
}

func TestAToolThatIsOnlyForAnAppIsNotOffered(t *testing.T) {
	tools, err := openToolset(t.Context(), ports.Job{Agent: &agent.Agent{}, Open: func(func(string, error)) ports.ToolSession { return appServer{} }})
	if err != nil {
		t.Fatal(err)
	}
	if offered := string(tools.definitions()); !strings.Contains(offered, "s__show") || strings.Contains(offered, "s__tick") {
		t.Errorf("the model is offered %s", offered)
	}
}

func TestAResultIsCutAt256KiB(t *testing.T) {
	tools := toolset{job: job(nil, &strings.Builder{}), session: echoServer{}}
	for size, cut := range map[int]bool{256 << 10: false, 256<<10 + 1: true} {
		arguments := `{"a":"` + strings.Repeat("x", size-len(`t {"a":""}`)) + `"}`
		if got := tools.call(t.Context(), "t", rawjson.Value(arguments)); strings.Contains(got, "cut off") != cut {
			t.Errorf("a result of %d bytes ends in %s", size, got[len(got)-60:])
		}
	}
}
