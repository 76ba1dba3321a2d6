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
type appServer struct{ parrot }

func (appServer) Call(_ context.Context, request jsonrpc.Message) jsonrpc.Message {
	return jsonrpc.NewResult(request.ID, rawjson.Value(`{"tools":[`+
		`{"name":"s__show","_meta":{"ui":{"visibility":["app","model"]}}},{"name":"s__tick","_meta":{"ui":{"visibility":["app"]}}}]}`).Object())
}

func TestAToolThatIsOnlyForAnAppIsNotOffered(t *testing.T) {
	box, err := openToolbox(t.Context(), ports.Job{Agent: &agent.Agent{}, Open: func(func(string, error)) ports.ToolSession { return appServer{} }})
	if err != nil {
		t.Fatal(err)
	}
	if offer := string(box.offer()); !strings.Contains(offer, "s__show") || strings.Contains(offer, "s__tick") {
		t.Errorf("the model is offered %s", offer)
	}
}
