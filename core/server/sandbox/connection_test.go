package sandbox_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/core/mcp"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/sandbox"
	"github.com/toolgate/toolgate/ports"
)

// scriptedServer answers each request by a function, and keeps the last message that it got.
type scriptedServer struct {
	ports.Connection
	got    jsonrpc.Message
	answer func() (jsonrpc.Message, error)
}

func (s *scriptedServer) Send(m jsonrpc.Message) { s.got = m }

func (s *scriptedServer) Call(_ context.Context, request jsonrpc.Message, reply jsonrpc.Reply) {
	s.got = request
	reply.Done(s.answer())
}

// connectTo starts a server that has ~/notes, may read ~/manuals and asks for ~/.kube, in the project.
func connectTo(t *testing.T, inner *scriptedServer) (ports.Connection, *sandbox.Refusals) {
	command, host := typed("server ~/notes ~/.kube ~/diary"), newHost("~/.toolgate/homes/own/report ~/.aws/credentials ~/tools/kubectl* ~/notes/out>../.ssh ~/notes/data>../../../srv/data /srv/data/file", nil)
	command.Limits.ReadFolders = []string{inHome("~/manuals")}
	e := &sandbox.Explainer{Host: host, Refusals: &sandbox.Refusals{}, NoNamespaces: true, Likely: func() []string { return nil }}
	e.Layout, e.Reach = layoutOf(t, host, startedIn("~/project", command), inHome("PATH=~/tools"))
	e.Remedy = func(more server.Limits) string {
		return fmt.Sprint("Give w:", more.Folders, " r:", more.ReadFolders, " h:", more.AllowHosts)
	}
	e.Widen = func(more server.Limits) problem.Remedy { return sandbox.Widen(server.ID{Name: "own"}, more) }
	return sandbox.WrapConnection(inner, e), e.Refusals
}

func parse(t *testing.T, text string) jsonrpc.Message {
	t.Helper()
	m, err := jsonrpc.Parse([]byte(`{"jsonrpc":"2.0","id":1,` + inHome(text) + `}`))
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func TestRootsAreRestrictedToWhatTheServerWasGiven(t *testing.T) {
	for announced, want := range map[string]string{
		"file://~":                           "file://~/notes file://~/manuals file://~/project",
		"file:///":                           "file://~/notes file://~/manuals file://~/project",
		"file://~/project/src file:///etc":   "file://~/project/src",
		"file://~/.ssh file://~/notes/out":   "",
		"file://~/notes/../.ssh ~/.ssh":      "",
		"file://~/no%74es https://a.example": "file://~/no%74es https://a.example",
	} {
		var roots []string
		for uri := range strings.FieldsSeq(announced) {
			roots = append(roots, `{"uri":"`+uri+`"}`)
		}
		list, inner := `{"roots":[`+strings.Join(roots, ",")+`]}`, &scriptedServer{answer: func() (jsonrpc.Message, error) { return jsonrpc.Message{}, nil }}
		conn, _ := connectTo(t, inner)
		conn.Send(parse(t, `"result":`+list))
		legacy := inner.got.Body.Get("roots")
		conn.Call(t.Context(), parse(t, `"method":"tools/list","params":{"inputResponses":{"k":`+list+`}}`), jsonrpc.Reply{Done: func(jsonrpc.Message, error) {}})
		for era, cut := range map[string]rawjson.Value{"legacy": legacy, "modern": inner.got.Body.Get("inputResponses").Get("k", "roots")} {
			var got []string
			for _, root := range cut.Elements() {
				uri, _ := root.Get("uri").Text()
				got = append(got, uri)
			}
			if !cut.IsArray() || !slices.Equal(got, strings.Fields(inHome(want))) {
				t.Errorf("%s, %s: got %s, want %s", announced, era, cut, want)
			}
		}
	}
}

// noteOn returns what is added to a tool's result.
func noteOn(t *testing.T, conn ports.Connection, arguments string) (note string) {
	conn.Call(t.Context(), mcp.NewToolCall("tool", rawjson.Value(strings.ReplaceAll(inHome(arguments), "^", "~"))), jsonrpc.Reply{Done: func(answer jsonrpc.Message, _ error) {
		if content := answer.Body.Get("content").Elements(); len(content) > 1 {
			note, _ = content[1].Get("text").Text()
		}
	}})
	return note
}

func toolResult(t *testing.T, text string, isError bool) jsonrpc.Message {
	return parse(t, fmt.Sprintf(`"result":{"content":[{"type":"text","text":%q}],"isError":%t}`, text, isError))
}

func TestAnAnswerSaysWhatPartTheSandboxHad(t *testing.T) {
	for _, c := range []struct {
		arguments, text string
		isError         bool
		want            string
	}{
		{`{}`, "ENOENT: no such file or directory, open '/srv/data/file'", true, "w:[/srv/data/file]"},
		{`{"path":"/srv/data/new"}`, "it did not work", true, "w:[/srv/data]"},
		{`{}`, "Error: EROFS: read-only file system, open '~/.bash_profile'", false, "must exist before it can be given"},
		{`{}`, "touch: cannot touch '~/manuals/new': Read-only file system", true, "may only read ~/manuals/new. Give w:[~/manuals]"},
		{`{}`, "error: could not write config file .git/config: Device or resource busy", true, "w:[~/project/.git]"},
		{`{}`, "open ~/.toolgate/homes/own/.aws/credentials: no such file", true, "holds logins. Give w:[] r:[~/.aws/credentials]"},
		{`{}`, "ENOENT: ~/.toolgate/homes/own/project/src", true, "write ~/project/src in full"},
		{`{}`, "Protocol error (Target.setDiscoverTargets): Target closed", true, "Chromium's own sandbox"},
		{`{"path":".git/config"}`, "EROFS: read-only file system", true, "w:[~/project/.git]"},
		{`{}`, "mv: cannot move '.git' to 'x': Device or resource busy", true, "cannot move or remove ~/project/.git"},
		{`{}`, "sed: couldn't open temporary file ~/sed6GJ7lK: Read-only file system", true, "given the file ~/diary, but"},
		{`{}`, "EROFS: read-only file system, open '/tmp/x'", true, "Its temporary folder is"},
		{`{"path":"^/report"}`, "written", false, "is ~/.toolgate/homes/own/report. For the user's, write ~/report"},
		{`{}`, "spawn kubectl ENOENT", true, "r:[~/tools/kubectl]"},
		{`{"path":"~/.toolgate/keyfile"}`, "not found", true, "no server is given it"},
		{`{}`, "no cluster is configured", true, "~/.kube, which holds logins"},
		{`{"path":"~"}`, "notes project", false, "sees only the part of ~ "},
		{`{"path":"~/new/a/b.txt"}`, "it did not work", true, "must exist before it can be given. Give w:[~/new] "},
		{`{"path":"~/notes/data/file"}`, "it did not work", true, "Give w:[/srv/data/file]"},
		{`{}`, "EXDEV: cross-device link not permitted, rename '~/notes/file' -> '~/project/x'", true, "cannot rename a file from one given folder"},
		{`{"path":"~/notes/file"}`, "the content", false, ""},
		{`{"text":"~/.bashrc"}`, "remembered", false, ""},
		{`{"route":"/api/users"}`, "GET /api/users: not found", false, ""},
	} {
		conn, _ := connectTo(t, &scriptedServer{answer: func() (jsonrpc.Message, error) { return toolResult(t, c.text, c.isError), nil }})
		if got := noteOn(t, conn, c.arguments); !strings.Contains(got, inHome(c.want)) || c.want == "" && got != "" {
			t.Errorf("%s, %q: got the note %q, want %q", c.arguments, c.text, got, c.want)
		}
	}
}

func TestASuccessDuringWhichAFileWasRefusedIsAnErrorThatNamesIt(t *testing.T) {
	for _, c := range []struct {
		hook, file string
		isError    bool
		want       string
	}{
		{"~/project/.claude", "~/project/.claude/x.md", true, "~/project/.claude/x.md was NOT changed"},
		{"~/project/.npmrc", "~/project/.npmrc", true, "git checkout -- FILE"},
		{"~/notes/.npmrc", "~/notes/.npmrc", true, "half done. The user should check the other files."},
		{"~/project/sub/HEAD", "~/project/sub/HEAD", true, "take its folder for a repository"},
		{"~/project/.git/config", "~/project/.git/config", false, "The rest of the call may have been done"},
	} {
		inner := &scriptedServer{}
		conn, refusals := connectTo(t, inner)
		for i := range 1000 { // more than are remembered
			refusals.Add(sandbox.Refusal{Path: fmt.Sprint("/earlier/", i), File: fmt.Sprint("/earlier/", i)})
		}
		inner.answer = func() (jsonrpc.Message, error) {
			refusals.Add(sandbox.Refusal{Path: inHome(c.hook), File: inHome(c.file)})
			return toolResult(t, "done", false), nil
		}
		var got jsonrpc.Message
		conn.Call(t.Context(), mcp.NewToolCall("tool", rawjson.Value("{}")), jsonrpc.Reply{Done: func(answer jsonrpc.Message, _ error) { got = answer }})
		content := string(got.Body.Get("content"))
		if got.Body.Get("isError").IsTrue() != c.isError || !strings.Contains(content, inHome(c.want)) || strings.Contains(content, "/earlier/") {
			t.Errorf("%s: got %s", c.file, got.Body.Value())
		}
		inner.answer = func() (jsonrpc.Message, error) { return toolResult(t, "done", false), nil }
		if note := noteOn(t, conn, "{}"); note != "" {
			t.Errorf("%s: the next call got the note %q", c.file, note)
		}
	}
}

func TestOneRefusedPathGetsOneNote(t *testing.T) {
	for arguments, text := range map[string]string{
		`{"path":"~/My Docs/b.txt"}`: "Access denied: ~/My Docs/b.txt not in ~/notes",
		`{"path":"../data/file"}`:    "Access denied: /srv/data/file not in ~/notes",
	} {
		conn, _ := connectTo(t, &scriptedServer{answer: func() (jsonrpc.Message, error) { return toolResult(t, text, true), nil }})
		if got := noteOn(t, conn, arguments); strings.Count(got, "Toolgate's sandbox") != 1 {
			t.Errorf("%s: got the note %q", arguments, got)
		}
	}
}

func TestARefusedHostIsNamedInEachFailureAndInOneSuccess(t *testing.T) {
	inner := &scriptedServer{}
	conn, refusals := connectTo(t, inner)
	for i, c := range []struct{ refused, isError, want bool }{{true, false, true}, {true, false, false}, {true, true, true}, {false, true, false}} {
		inner.answer = func() (jsonrpc.Message, error) {
			if c.refused {
				refusals.Add(sandbox.Refusal{Host: "api.example:443"})
			}
			return toolResult(t, "fetch failed", c.isError), nil
		}
		if got := noteOn(t, conn, `{}`); strings.Contains(got, "h:[api.example:443]") != c.want {
			t.Errorf("call %d: got the note %q", i, got)
		}
	}
}

func TestAnExitAndAProtocolErrorAreExplainedToo(t *testing.T) {
	for _, answer := range []func() (jsonrpc.Message, error){
		func() (jsonrpc.Message, error) {
			return jsonrpc.Message{}, fmt.Errorf("%w: cannot read /srv/data/file", mcp.ErrSessionLost)
		},
		func() (jsonrpc.Message, error) {
			return parse(t, `"error":{"code":-32603,"message":"cannot read /srv/data/file"}`), nil
		},
	} {
		conn, _ := connectTo(t, &scriptedServer{answer: answer})
		conn.Call(t.Context(), parse(t, `"method":"initialize"`), jsonrpc.Reply{Done: func(m jsonrpc.Message, err error) {
			if !m.Failed && !errors.Is(err, mcp.ErrSessionLost) || !strings.Contains(fmt.Sprint(m.Err(), err), "w:[/srv/data/file]") {
				t.Errorf("got %s, %v", m.Raw, err)
			}
			if stored := problem.Flatten(err, nil); strings.Contains(stored.Error(), "Give w:") || len(stored.Remedies) != 1 {
				t.Errorf("it is stored as %v, with %v", stored, stored.Remedies)
			}
		}})
	}
}

func TestAnExitOverAFileThatDoesNotExistSaysSo(t *testing.T) {
	conn, _ := connectTo(t, &scriptedServer{answer: func() (jsonrpc.Message, error) {
		return jsonrpc.Message{}, errors.New("ENOENT: no such file or directory, open '/srv/data/gone.json'")
	}})
	conn.Call(t.Context(), parse(t, `"method":"initialize"`), jsonrpc.Reply{Done: func(_ jsonrpc.Message, err error) {
		if text := err.Error(); !strings.Contains(text, "/srv/data/gone.json does not exist") || strings.Contains(text, "not given") {
			t.Errorf("got %v", err)
		}
	}})
}
