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
