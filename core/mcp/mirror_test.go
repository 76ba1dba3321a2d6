package mcp

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/rawjson"
)

func mirrored(method, params string, schema ...MirroredParam) string {
	var lines []string
	for _, h := range Mirror(jsonrpc.NewRequest(jsonrpc.ID("1"), method, rawjson.Value(params).Object()), schema) {
		lines = append(lines, h.Name+": "+h.Value)
	}
	return strings.Join(lines, "; ")
}

func TestMirrorNamesWhatEachMethodIsAbout(t *testing.T) {
	for method, name := range map[string]string{
		"tools/call": "n", "prompts/get": "n", "events/poll": "n", "resources/read": "u",
		"tasks/get": "t", "tasks/update": "t", "tasks/cancel": "t", "tools/list": "", "events/list": "",
	} {
		want := "Mcp-Method: " + method
		if name != "" {
			want += "; Mcp-Name: " + name
		}
		if got := mirrored(method, `{"name":"n","uri":"u","taskId":"t"}`); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestMirrorWritesArgumentsAsHeadersCanCarryThem(t *testing.T) {
	const none = "Mcp-Method: tools/call"
	for value, want := range map[string]string{
		`"us west"`: "us west", `""`: "", `"Zürich"`: "=?base64?WsO8cmljaA==?=", `" a"`: "=?base64?IGE=?=",
		`"a\r\nb"`: "=?base64?YQ0KYg==?=", `"=?base64?x?="`: "=?base64?PT9iYXNlNjQ/eD89?=", `"=?base64?x"`: "=?base64?x",
		`true`: "true", `false`: "false", `-7`: "-7", `7.0`: "7", `1e3`: "1000", `9007199254740991`: "9007199254740991",
		`9007199254740992`: none, `1.5`: none, `null`: none, `[1]`: none,
	} {
		got := mirrored("tools/call", `{"arguments":{"a":{"b":`+value+`}}}`,
			MirroredParam{Header: "B", Path: []string{"a", "b"}}, MirroredParam{Header: "Absent", Path: []string{"z", "b"}})
		if got = strings.TrimPrefix(got, none+"; Mcp-Param-B: "); got != want {
			t.Errorf("%s: got %q, want %q", value, got, want)
		}
	}
}

func TestMirroredParamsAreFoundThroughPropertiesAndNotInData(t *testing.T) {
	got, err := mirroredParams(rawjson.Value(`{"default":{"x-mcp-header":"no"},"properties":{
		"x-mcp-header":{"type":"string"},
		"a":{"type":["null","integer"],"x-mcp-heade\u0072":"A"},
		"o":{"properties":{"b":{"type":"boolean","x-mcp-header":"B"}}}}}`))
	want := []MirroredParam{{Header: "A", Path: []string{"a"}}, {Header: "B", Path: []string{"o", "b"}}}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Error(err, diff)
	}
}

func TestInvalidHeaderAnnotations(t *testing.T) {
	const valid = `{"type":"string","x-mcp-header":"A"}`
	schemas := []string{valid, `{"$defs":{"d":` + valid + `}}`, `{"anyOf":[{"properties":{"a":` + valid + `}}]}`}
	for _, property := range []string{
		`{"type":"string","x-mcp-header":""}`, `{"type":"string","x-mcp-header":"a b"}`, `{"type":"string","x-mcp-header":"é"}`,
		`{"type":"string","x-mcp-header":1}`, `{"type":"number","x-mcp-header":"A"}`, `{"type":"object","x-mcp-header":"A"}`,
		`{"x-mcp-header":"A"}`, `{"items":` + valid + `}`, `{"then":` + valid + `}`, valid + `,"q":{"type":"string","x-mcp-header":"a"}`,
	} {
		schemas = append(schemas, `{"properties":{"p":`+property+`}}`)
	}
	for _, schema := range schemas {
		if params, err := mirroredParams(rawjson.Value(schema)); err == nil {
			t.Errorf("%s gave %v", schema, params)
		}
	}
}
