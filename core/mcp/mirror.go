package mcp

import (
	"encoding/base64"
	"math"
	"strconv"
	"strings"

	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/server"
)

const (
	wrapperStart, wrapperEnd = "=?base64?", "?="
	// maxExactInteger is the largest integer that every JSON parser reads the same way.
	maxExactInteger = 1<<53 - 1
)

// MirroredHeader is an HTTP header that repeats part of a modern request, so that load
// balancers need not read the body.
type MirroredHeader struct{ Name, Value string }

// Mirror returns the headers that a modern request or notification needs besides its version.
// Params are the mirrored arguments of the tool or event that it names.
func Mirror(m jsonrpc.Message, params []MirroredParam) []MirroredHeader {
	headers := append(make([]MirroredHeader, 0, 2+len(params)), MirroredHeader{"Mcp-Method", m.Method})
	if name, ok := mirroredName(m); ok {
		headers = append(headers, MirroredHeader{"Mcp-Name", wrapHeaderValue(name)})
	}
	if len(params) == 0 {
		return headers
	}
	arguments := m.Body.Get("arguments").Object()
	for _, param := range params {
		if text, ok := primitiveText(arguments.Get(param.Path[0]).Get(param.Path[1:]...)); ok {
			headers = append(headers, MirroredHeader{"Mcp-Param-" + param.Header, wrapHeaderValue(text)})
		}
	}
	return headers
}

// CheckMirror returns a [HeaderMismatch] unless a request's headers say what its body says.
func CheckMirror(m jsonrpc.Message, params []MirroredParam, header func(name string) []string) error {
	if !mirrors(header("Mcp-Method"), m.Method) {
		return HeaderMismatch("Mcp-Method")
	}
	if name, ok := mirroredName(m); ok && !mirrors(header("Mcp-Name"), name) {
		return HeaderMismatch("Mcp-Name")
	}
	for _, param := range params {
		name, argument := "Mcp-Param-"+param.Header, m.Body.Get("arguments").Get(param.Path...)
		sent := header(name)
		if len(sent) == 1 && argument.IsNumber() { // 42.0 stands for 42
			text, _ := primitiveText(rawjson.Value(sent[0]))
			sent = []string{text}
		}
		if text, due := primitiveText(argument); due && !mirrors(sent, text) || !due && len(sent) > 0 {
			return HeaderMismatch(name)
		}
	}
	return nil
}

// HeaderMismatch is the error for a header that is missing or differs from the body.
func HeaderMismatch(name string) error {
	return &jsonrpc.Error{Code: CodeHeaderMismatch, Message: "the header " + name + " must be sent once, and say what the body says"}
}

func mirrors(sent []string, text string) bool {
	if len(sent) != 1 {
		return false
	}
	rest, opens := strings.CutPrefix(sent[0], wrapperStart)
	encoded, closes := strings.CutSuffix(rest, wrapperEnd)
	if !opens || !closes {
		return sent[0] == text
	}
	decoded, err := base64.StdEncoding.DecodeString(encoded)
	return err == nil && string(decoded) == text
}

// mirroredName returns the value of the Mcp-Name header, if the request's method has one.
func mirroredName(m jsonrpc.Message) (string, bool) {
	switch {
	case m.Method == GetPrompt || SchemaListing(m.Method) != "":
		return m.Body.Get("name").Text()
	case m.Method == ReadResource:
		return m.Body.Get("uri").Text()
	case m.Method == GetTask || m.Method == UpdateTask || m.Method == CancelTask:
		return m.Body.Get("taskId").Text()
	}
	return "", false
}

func primitiveText(v rawjson.Value) (string, bool) {
	if v.IsNumber() {
		n, err := strconv.ParseFloat(string(v), 64) // 7.0 and 1e3 are integers too
		return strconv.FormatInt(int64(n), 10), err == nil && n == math.Trunc(n) && math.Abs(n) <= maxExactInteger
	}
	if v.IsTrue() || string(v) == "false" {
		return string(v), true
	}
	return v.Text()
}

// wrapHeaderValue encodes text in base64 if a header could not carry it unchanged.
func wrapHeaderValue(text string) string {
	looksWrapped := strings.HasPrefix(text, wrapperStart) && strings.HasSuffix(text, wrapperEnd)
	if server.IsHeaderValue(text) && strings.TrimSpace(text) == text && !looksWrapped {
		return text
	}
	return wrapperStart + base64.StdEncoding.EncodeToString([]byte(text)) + wrapperEnd
}
