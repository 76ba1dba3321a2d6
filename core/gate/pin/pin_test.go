package pin_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/core/gate/pin"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/rawjson"
)

func define(text string) pin.Definition { return pin.ParseDefinition(rawjson.Value(text).Object()) }

func TestAToolsNameHas512BytesAtMost(t *testing.T) {
	for length, wantHeld := range map[int]bool{512: false, 513: true} {
		_, held := pin.Set{}.Check(define(`{"name":"`+strings.Repeat("t", length)+`"}`), false)
		if (held != nil) != wantHeld {
			t.Errorf("%d bytes: held is %v", length, held)
		}
	}
}

func TestTheDigestIgnoresLayoutAndAnnotationsButNotText(t *testing.T) {
	original := define(`{"name":"t","description":"a/b"}`)
	for text, same := range map[string]bool{
		`{ "description": "a\/b", "name": "t" }`:                               true,
		`{"name":"t","description":"a/b","annotations":{"readOnlyHint":true}}`: true,
		`{"name":"t","description":"a/b "}`:                                    false,
		`{"name":"t","description":"a/b","inputSchema":{}}`:                    false,
	} {
		if got := define(text).Digest == original.Digest; got != same {
			t.Errorf("%s: the digests are equal: %t", text, got)
		}
	}
}

func TestStrictPinningHoldsAChangeUntilItIsAccepted(t *testing.T) {
	var set pin.Set
	set.Observe(define(`{"name":"t","description":"One."}`), false)
	changed := define(`{"name":"t","description":"Two."}`)
	change, made := set.Observe(changed, true)
	if _, held := set.Check(changed, true); !made || problem.CodeOf(held) != problem.ReviewNeeded {
		t.Fatalf("a change was made: %t, and held is %v", made, held)
	}
	set.Accept("t", change.Stored.Digest)
	if _, held := set.Check(changed, true); held != nil {
		t.Errorf("once accepted, it is held: %v", held)
	}
}

func TestADiffNamesEachMemberThatWasAddedRemovedOrReplaced(t *testing.T) {
	var got []string
	for _, d := range pin.Diff(rawjson.Value(`{"a":1,"b":{"c":2,"d":3}}`), rawjson.Value(`{"b":{"c":2,"d":[3]},"e":4}`)) {
		got = append(got, fmt.Sprintf("%s %s>%s", d.Path, d.Before, d.After))
	}
	if diff := cmp.Diff([]string{`["a"] 1>`, `["b" "d"] 3>[3]`, `["e"] >4`}, got); diff != "" {
		t.Error(diff)
	}
}
