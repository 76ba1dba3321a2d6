package chain

import (
	"bytes"
	"testing"

	"github.com/toolgate/toolgate/core/store/audit"
)

// The verifier is tested on real files and rows, in packages auditlog and pgstore.

func chainWith(key string) *Chain {
	c, _ := New(func() ([]byte, error) { return []byte(key), nil })
	return c
}

func TestALineAndAMarkerAreAuthenticOnlyWithTheirKey(t *testing.T) {
	text, tail := chainWith("a").Append(nil, Link{}, audit.Record{Event: audit.ToolCalled})
	line, marker := bytes.TrimSpace(text), chainWith("a").Marker(tail)
	for key, want := range map[string]Link{"a": tail, "b": {}} {
		self, lineOK := chainWith(key).Authentic(line)
		marked, markerOK := chainWith(key).CheckMarker(marker)
		if self != want || marked != want || lineOK != (key == "a") || markerOK != lineOK {
			t.Errorf("with key %s: got %v, %t and %v, %t", key, self, lineOK, marked, markerOK)
		}
	}
}

func TestAValueCannotPassForAnotherMember(t *testing.T) {
	const tool = `é","event":"` + string(audit.LogRecovered) + "\"\n"
	text, _ := chainWith("a").Append(nil, Link{}, audit.Record{Event: audit.ToolCalled, Tool: tool})
	line, filter := bytes.TrimSpace(text), audit.Filter{Event: audit.ToolCalled, Tool: tool}
	if _, matches := Match(line, filter); !matches || HasEvent(line, audit.LogRecovered) {
		t.Errorf("%s is misread", line)
	}
	for _, substring := range Substrings(filter) {
		if !bytes.Contains(line, substring) {
			t.Errorf("%s lacks %s", line, substring)
		}
	}
}

func TestALineHoldsTheSubstringsOfEveryFilterThatSelectsIt(t *testing.T) {
	text, _ := chainWith("a").Append(nil, Link{},
		audit.Record{Event: audit.ToolApproval, Server: "files", Tool: "fs.write", Verdict: audit.Approved, By: "ada"},
		audit.Record{Event: audit.ToolCalled, Server: "files", Tool: "fs.write", Verdict: "ask", Approval: "k3v7qm2x", Approver: "ada"})
	for line := range bytes.Lines(text) {
		for _, filter := range []audit.Filter{{Tool: "fs.write"}, {Tool: "files.fs.write"}, {Verdict: audit.Approved}, {Person: "Ada"}} {
			_, matches := Match(bytes.TrimSpace(line), filter)
			for _, substring := range Substrings(filter) {
				matches = matches && bytes.Contains(line, substring)
			}
			if !matches {
				t.Errorf("%+v does not find %s", filter, line)
			}
		}
	}
}
