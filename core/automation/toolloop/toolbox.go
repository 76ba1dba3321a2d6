package toolloop

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/mcp/plaintext"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/ports"
)

const (
	// maxResult bounds what one call adds to the conversation, in bytes.
	maxResult = 256 << 10
	// maxTools is the most that OpenAI takes in one request.
	maxTools = 128
)

// toolbox holds what the gates let the agent see of its servers.
type toolbox struct {
	job       ports.Job
	session   ports.ToolSession
	functions []rawjson.Value
	searching bool
}

// openToolbox goes on without a server that fails, and says so. The caller must close its session.
func openToolbox(ctx context.Context, job ports.Job) (*toolbox, error) {
	box := &toolbox{job: job, searching: job.Agent.ToolSearch, session: job.Open(func(server string, cause error) {
		fmt.Fprintf(job.Stderr, "The tools of %s are missing: %v\n", server, cause)
	})}
	err := box.list(ctx)
	if len(box.functions) > maxTools {
		err = box.useSearch(ctx, fmt.Errorf("there are %d, and a request takes %d", len(box.functions), maxTools))
	}
	if err != nil {
		box.session.Close()
		return nil, err
	}
	return box, nil
}

func (b *toolbox) list(ctx context.Context) error {
	listing := b.session.Call(ctx, jsonrpc.NewRequest(jsonrpc.NewID(), mcp.ListTools, rawjson.Object{}))
	b.functions = nil
	for _, definition := range listing.Body.Get("tools").Elements() {
		if mcp.VisibleToModel(definition) {
			b.add(definition)
		}
	}
	return listing.Err()
}

// useSearch offers the tool search from now on, through which every tool can still be called.
func (b *toolbox) useSearch(ctx context.Context, cause error) error {
	fmt.Fprintf(b.job.Stderr, "The model gets a search in place of the tools: %s\n", plaintext.Line(cause.Error()))
	b.searching = true
	b.session.UseToolSearch()
	return b.list(ctx)
}

func (b *toolbox) add(definition rawjson.Value) {
	function := rawjson.Object{}.With("name", definition.Get("name")).
		With("description", rawjson.String(textOf(definition.Get("description")))).With("parameters", parametersOf(definition.Get("inputSchema")))
	b.functions = append(b.functions, rawjson.Object{}.With("type", rawjson.String("function")).With("function", function.Value()).Value())
}

// offer is absent without tools: an empty list is an error to some endpoints.
func (b *toolbox) offer() rawjson.Value {
	if len(b.functions) == 0 {
		return nil
	}
	return rawjson.Array(b.functions...)
}

// call returns what the model is told, also of a failure.
func (b *toolbox) call(ctx context.Context, name string, arguments rawjson.Value) string {
	if arguments.IsString() || arguments.IsNull() { // some local servers send the object itself
		arguments, _ = rawjson.Parse([]byte(cmp.Or(strings.TrimSpace(textOf(arguments)), "{}")))
	}
	if !arguments.IsObject() {
		return "Error: the arguments must be one JSON object, with no key twice."
	}
	fmt.Fprintf(b.job.Stderr, "Calling %s\n", plaintext.Line(name))
	answer := b.session.Call(ctx, mcp.NewToolCall(name, arguments.Canonical()))
	if err := answer.Err(); err != nil {
		return "Error: " + err.Error()
	}
	text := render(answer.Body)
	if len(text) > maxResult {
		return text[:maxResult] + fmt.Sprintf("\n[cut off after %d of %d bytes]", maxResult, len(text))
	}
	return text
}

func render(result rawjson.Object) string {
	var parts []string
	for _, block := range result.Get("content").Elements() {
		text := cmp.Or(textOf(block.Get("text")), textOf(block.Get("resource", "text")), textOf(block.Get("uri")))
		if !block.Get("type").Is("text") {
			text = cmp.Or(text, "["+textOf(block.Get("type"))+" left out]")
		}
		parts = append(parts, text)
	}
	text := cmp.Or(strings.Join(parts, "\n"), string(result.Get("structuredContent")), "(no content)")
	if result.Get("isError").IsTrue() {
		return "Error: " + text
	}
	return text
}
