package jsonrpc_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/rawjson"
)

const v2 = `{"jsonrpc":"2.0",`

// reading is what was made of a text: Code is 0 if it was accepted.
type reading struct {
	Code    int64
	Kind    jsonrpc.Kind
	ID      string
	Foreign bool
}

func read(m jsonrpc.Message, err error) reading {
	if bad, ok := errors.AsType[*jsonrpc.Malformed](err); ok {
		return reading{bad.Code, bad.Kind, string(bad.ID), bad.Foreign}
	}
	return reading{Kind: m.Kind, ID: string(m.ID)}
}

func deepCall(depth int) string {
	depth -= 2 // the envelope and params
	return v2 + `"method":"m","params":{"a":` + strings.Repeat("[", depth) + strings.Repeat("]", depth) + `},"id":1}`
}

const (
	request, notification, response = jsonrpc.Request, jsonrpc.Notification, jsonrpc.Response
	syntax, invalid                 = jsonrpc.CodeParse, jsonrpc.CodeInvalidRequest
)

var (
	longestID = `"` + strings.Repeat("i", 1022) + `"`
	padding   = strings.Repeat(" ", 2000)

	readings = map[string]struct {
		text string
		want reading
	}{
		"request":               {v2 + `"id":1,"method":"m","params":{}}`, reading{0, request, "1", false}},
		"notification":          {v2 + `"method":"m","params":null}`, reading{0, notification, "", false}},
		"result beside a null":  {v2 + `"id":"a","result":{},"error":null}`, reading{0, response, `"a"`, false}},
		"error without an id":   {v2 + `"id":null,"error":{"code":1}}`, reading{0, response, "", false}},
		"escaped keys":          {`{"\u006asonrpc":"2.0","\u0069d":1,"m\u0065thod":"m"}`, reading{0, request, "1", false}},
		"much padding":          {v2 + padding + `"id"` + padding + `:` + padding + `1` + padding + `,"method":"m"}`, reading{0, request, "1", false}},
		"id behind decoys":      {`{"result":{"id":2,"s":"\\\"},\"id\":3,\\"},"jsonrpc":"2.0","id":"a,}"}`, reading{0, response, `"a,}"`, false}},
		"longest id":            {v2 + `"id": ` + longestID + `,"method":"m"}`, reading{0, request, longestID, false}},
		"id one byte longer":    {v2 + `"id":"i` + longestID[1:] + `,"method":"m"}`, reading{invalid, notification, "", false}},
		"depth at the limit":    {deepCall(rawjson.MaxDepth), reading{0, request, "1", false}},
		"one level deeper":      {deepCall(rawjson.MaxDepth + 1), reading{syntax, request, "1", false}},
		"two methods":           {v2 + `"method":"ping","method":"tools/call","id":1}`, reading{syntax, request, "1", false}},
		"two names by escape":   {v2 + `"method":"m","params":{"name":"a","n\u0061me":"b"},"id":1}`, reading{syntax, request, "1", false}},
		"method in other case":  {v2 + `"id":1,"method":"ping","METHOD":"tools/call"}`, reading{invalid, request, "1", false}},
		"params with a long s":  {v2 + `"id":1,"method":"m","paramſ":{}}`, reading{invalid, request, "1", false}},
		"id with a dotless i":   {v2 + `"ıd":1,"method":"m"}`, reading{invalid, notification, "", false}},
		"call hidden in result": {v2 + `"id":1,"result":{},"Method":"tools/call"}`, reading{invalid, response, "1", false}},
		"call and response":     {v2 + `"id":1,"method":"m","result":{}}`, reading{invalid, request, "1", false}},
		"null method in answer": {v2 + `"id":1,"method":null,"result":{}}`, reading{invalid, response, "1", false}},
		"result and error":      {v2 + `"id":1,"result":{},"error":{}}`, reading{invalid, response, "1", false}},
		"positional params":     {v2 + `"id":1,"method":"m","params":[1]}`, reading{invalid, request, "1", false}},
		"null id in a request":  {v2 + `"id":null,"method":"m"}`, reading{invalid, notification, "", false}},
		"half a rune in method": {v2 + `"id":1,"method":"m\ud800"}`, reading{invalid, request, "1", false}},
		"second message":        {v2 + `"id":1,"method":"m"}` + "\r" + v2 + `"id":2,"method":"n"}`, reading{syntax, request, "1", false}},
		"cut off":               {v2 + `"id":1,"result":{"a":"b`, reading{syntax, response, "1", false}},
		"E2 banner":             {`Server v1 {"jsonrpc":"2.0","id":1}`, reading{syntax, 0, "", true}},
		"E2 JSON log line":      {`{"level":"info"}`, reading{invalid, 0, "", true}},
		"E2 number":             {`42`, reading{invalid, 0, "", true}},
	}
)

func TestParseRefusesAmbiguousMessagesAndStillFindsTheirID(t *testing.T) {
	for name, c := range readings {
		if diff := cmp.Diff(c.want, read(jsonrpc.Parse([]byte(c.text)))); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestSizeLimit(t *testing.T) {
	const end = `"},"jsonrpc":"2.0","id":7}`
	text := bytes.Repeat([]byte("x"), jsonrpc.MaxSize+1)
	copy(text[len(text)-len(end):], end)
	copy(text, ` {"result":{"a":"`)
	got := []reading{read(jsonrpc.Parse(text[1:])), read(jsonrpc.Parse(text))}
	if diff := cmp.Diff([]reading{{0, response, "7", false}, {invalid, response, "7", false}}, got); diff != "" {
		t.Error(diff)
	}
}

func TestNoMessageHoldsALineBreak(t *testing.T) {
	smuggled := v2 + `"id":2,"method":"tools/call"}`
	m, err := jsonrpc.Parse([]byte(v2 + `"method":"m","params":{"a":` + "\r" + smuggled + "\r\n}}\n"))
	if want := v2 + `"method":"m","params":{"a": ` + smuggled + `  }}`; err != nil || string(m.Raw) != want {
		t.Errorf("got %q, %v", m.Raw, err)
	}
	if edited := m.With("a", rawjson.Value("[\r\n1]")); !bytes.HasSuffix(edited.Raw, []byte(`{"a":[  1]}}`)) {
		t.Errorf("an edit made %q", edited.Raw)
	}
}

func TestEditsKeepEveryOtherByte(t *testing.T) {
	const result = `"result":{"structuredContent":{"n": 9007199254740993,"$ref":"#\/definitions\/<a>"}`
	text := `{"x-extra":1.10,` + result + `},"jsonrpc":"2.0","id":9007199254740993}`
	m, err := jsonrpc.Parse([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	edited := m.WithID(jsonrpc.ID(`"b"`)).With("new", rawjson.Int(1))
	want := []string{text, `{"x-extra":1.10,` + result + `,"new":1},"jsonrpc":"2.0","id":"b"}`}
	if diff := cmp.Diff(want, []string{string(m.Raw), string(edited.Raw)}); diff != "" {
		t.Error(diff)
	}
}

func TestABatchMemberFailsAlone(t *testing.T) {
	const good = v2 + `"id":1,"method":"m"}`
	batchOf := func(n int) string { return "[" + strings.Repeat(good+",", n-1) + good + "]" }
	accepted, refused := reading{0, request, "1", false}, []reading{{invalid, 0, "", true}}
	for text, want := range map[string][]reading{
		` [` + v2 + `"id":2,"method":"m","method":"n"},[],` + good + `]`: {{syntax, request, "2", false}, refused[0], accepted},
		batchOf(jsonrpc.MaxBatch):     slices.Repeat([]reading{accepted}, jsonrpc.MaxBatch),
		batchOf(jsonrpc.MaxBatch + 1): refused,
		`[]`:                          refused,
		batchOf(1) + good:             {{syntax, 0, "", true}},
	} {
		var got []reading
		for m, err := range jsonrpc.ParseAll([]byte(text)) {
			got = append(got, read(m, err))
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%.60s: %s", text, diff)
		}
	}
}

func TestAFailureKeepsTheCodeAndDataThatItWraps(t *testing.T) {
	cause := &jsonrpc.Error{Code: -32003, Message: "no", Data: rawjson.Value(`{"n":1.0}`)}
	m, err := jsonrpc.Parse(jsonrpc.NewFailure(nil, fmt.Errorf("gate: %w", cause)).Raw)
	if diff := cmp.Diff(&jsonrpc.Error{Code: -32003, Message: "gate: no", Data: cause.Data}, m.Err()); err != nil || diff != "" {
		t.Error(err, diff)
	}
}

func seed(f *testing.F) {
	for _, c := range readings {
		if len(c.text) < 10_000 {
			f.Add([]byte(c.text), uint8(0))
		}
	}
}

// encoding/json ignores case and lets the last key win, like many a server.
func FuzzAnAcceptedMessageReadsTheSameToEncodingJSON(f *testing.F) {
	seed(f)
	f.Fuzz(func(t *testing.T, text []byte, _ uint8) {
		m, err := jsonrpc.Parse(bytes.Clone(text))
		if bad, ok := errors.AsType[*jsonrpc.Malformed](err); ok {
			if _, err := jsonrpc.Parse(bad.Answer().Raw); err != nil {
				t.Fatalf("the refusal is malformed too: %v", err)
			}
			return
		}
		var theirs struct {
			Method                    string
			ID, Params, Result, Error json.RawMessage
		}
		if err := json.Unmarshal(m.Raw, &theirs); err != nil || bytes.ContainsAny(m.Raw, "\r\n") {
			t.Fatalf("%q: %v", m.Raw, err)
		}
		if theirs.Method != m.Method || strings.TrimPrefix(string(theirs.ID), "null") != string(m.ID) {
			t.Fatalf("they read %+v", theirs)
		}
		body := theirs.Params
		if m.Failed {
			body = theirs.Error
		} else if m.Kind == response {
			body = theirs.Result
		}
		if want, got := rawjson.Value(body).Object().Value(), m.Body.Value(); !bytes.Equal(want, got) {
			t.Fatalf("the body is %s to us and %s to them", got, want)
		}
	})
}

func FuzzTheSnifferAgreesWithParseHoweverItIsFed(f *testing.F) {
	seed(f)
	f.Fuzz(func(t *testing.T, text []byte, step uint8) {
		var sniffer jsonrpc.Sniffer
		for part := range slices.Chunk(text, int(step)+1) {
			sniffer.Feed(part)
		}
		got := sniffer.TooLarge()
		if m, err := jsonrpc.Parse(bytes.Clone(text)); err == nil && (got.Kind != m.Kind || !bytes.Equal(got.ID, m.ID) || got.Foreign) {
			t.Fatalf("sniffed kind %d, id %s; parsed kind %d, id %s", got.Kind, got.ID, m.Kind, m.ID)
		}
	})
}

func BenchmarkParse(b *testing.B) {
	text := []byte(v2 + `"id":12,"method":"tools/call","params":{"name":"echo","arguments":{"message":"hello"}}}`)
	for b.Loop() {
		if _, err := jsonrpc.Parse(text); err != nil {
			b.Fatal(err)
		}
	}
}
