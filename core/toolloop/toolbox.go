package toolloop

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"strings"
	"sync"

	"github.com/toolgate/toolgate/core/jsonrpc"
	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/ports"
)

const (
	// maxAlias is the longest name of a function that the model APIs take.
	maxAlias = 64
	// maxResult bounds what one call adds to the conversation, in bytes.
	maxResult = 256 << 10
)

// toolbox holds what the gate lets the agent see of its servers.
type toolbox struct {
	job       ports.Job
	sessions  []ports.Session
	tools     map[string]tool // by alias
	functions []rawjson.Value
}

type tool struct {
	session      ports.Session
	server, name string
}

// openToolbox goes on without a server that fails, and says so.
func openToolbox(ctx context.Context, job ports.Job) *toolbox {
	box := &toolbox{job: job, tools: map[string]tool{}, sessions: make([]ports.Session, len(job.Servers))}
	listings := make([][]rawjson.Value, len(job.Servers))
	var starting sync.WaitGroup
	for i, server := range job.Servers {
		starting.Go(func() {
			var err error
			if box.sessions[i], err = job.Open(server); err == nil {
				listings[i], err = list(ctx, box.sessions[i])
			}
			if err != nil {
				fmt.Fprintf(job.Stderr, "The tools of %s are missing: %v\n", server, err)
			}
		})
	}
	starting.Wait()
	for i, listing := range listings {
		for _, definition := range listing {
			box.add(tool{box.sessions[i], job.Servers[i], textOf(definition.Get("name"))}, definition)
		}
	}
	return box
}

func list(ctx context.Context, session ports.Session) (tools []rawjson.Value, err error) {
	err = mcp.WalkPages(func(params rawjson.Object) (rawjson.Object, error) {
		answer := session.Call(ctx, jsonrpc.NewRequest(jsonrpc.NewID(), mcp.ListTools, params))
		tools = append(tools, answer.Body.Get("tools").Elements()...)
		return answer.Body, answer.Err()
	})
	return tools, err
}

func (b *toolbox) add(t tool, definition rawjson.Value) {
	name := alias(t.server, t.name)
	if _, listed := b.tools[name]; listed {
		return
	}
	b.tools[name] = t
	// One schema without these fails the whole request.
	schema := definition.Get("inputSchema").Object().With("type", rawjson.String("object"))
	if !schema.Get("properties").IsObject() {
		schema = schema.With("properties", rawjson.Value("{}"))
	}
	function := rawjson.Object{}.
		With("name", rawjson.String(name)).With("description", rawjson.String(textOf(definition.Get("description")))).With("parameters", schema.Value())
	b.functions = append(b.functions, rawjson.Object{}.With("type", rawjson.String("function")).With("function", function.Value()).Value())
}

// alias is SERVER__TOOL where every model API takes that and no other pair could
// be spelled so. Any other ends in a digest, so none depends on what else is listed.
func alias(server, tool string) string {
	plain := server + "__" + tool
	safe := strings.Map(func(c rune) rune {
		if 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '-' {
			return c
		}
		return '_'
	}, plain)
	if safe[0] <= '9' {
		safe = "t" + safe
	}
	if safe == plain && len(safe) <= maxAlias && !strings.Contains(safe, "___") {
		return safe
	}
	suffix := fmt.Sprintf("___%.5x", sha256.Sum256([]byte(server+"/"+tool)))
	return safe[:min(len(safe), maxAlias-len(suffix))] + suffix
}

// offer is absent without tools: an empty list is an error to some endpoints.
func (b *toolbox) offer() rawjson.Value {
	if len(b.functions) == 0 {
		return nil
	}
	return rawjson.Array(b.functions...)
}

// call returns what the model is told, also of a failure.
func (b *toolbox) call(ctx context.Context, alias string, arguments rawjson.Value) string {
	t, offered := b.tools[alias]
	if !offered {
		return "Error: there is no such tool."
	}
	if arguments.IsString() || arguments.IsNull() { // some local servers send the object itself
		arguments, _ = rawjson.Parse([]byte(cmp.Or(strings.TrimSpace(textOf(arguments)), "{}")))
	}
	if !arguments.IsObject() {
		return "Error: the arguments must be one JSON object, with no key twice."
	}
	fmt.Fprintf(b.job.Stderr, "Calling %s.%s\n", t.server, t.name)
	answer := t.session.Call(ctx, mcp.NewToolCall(t.name, arguments.Canonical()))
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

func (b *toolbox) close() {
	var closing sync.WaitGroup
	for _, session := range b.sessions {
		if session != nil {
			closing.Go(session.Close)
		}
	}
	closing.Wait()
}
