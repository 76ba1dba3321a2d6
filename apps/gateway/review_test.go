package gateway

import (
	"strings"
	"testing"

	"github.com/toolgate/toolgate/core/gate/pin"
	"github.com/toolgate/toolgate/core/rawjson"
)

func TestTheChangedWordOfALongDescriptionIsMarked(t *testing.T) {
	const before = `{"description":"Reads a note from the team's shared space, and never changes it or any of the other notes.","title":"Read"}`
	after := strings.NewReplacer("never", `always\u001b`, `"Read"`, `"Get"`).Replace(before)
	got := describeChange(pin.Review{Differences: pin.Diff(rawjson.Value(before), rawjson.Value(after))})
	const want = `    ~ ...eam's shared space, and [-never-]{+always\u001b+} changes it or any of th...` + "\n"
	if !strings.Contains(got, want) || strings.Count(got, "~") != 1 {
		t.Errorf("got\n%swant the one excerpt\n%s", got, want)
	}
}
