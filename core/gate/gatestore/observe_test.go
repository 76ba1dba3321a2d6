package gatestore_test

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/toolgate/toolgate/core/gate/pin"
	"github.com/toolgate/toolgate/core/policy"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/fixtures/peers"
)

const (
	isReadOnly     = `"readOnlyHint":true`
	notReadOnly    = `"readOnlyHint":false`
	isDestructive  = `"destructiveHint":true`
	notDestructive = `"destructiveHint":false`
)

func TestSpellingAndDroppedAnnotationsRaiseNoAlarm(t *testing.T) {
	h := newHome(t)
	h.list(tool("rm", "Removes.", isDestructive, `"title":"Remove"`), tool("ls", "Lists.", isReadOnly))
	h.strict = true
	respelled := rawjson.Value(`{ "annotations": {"title":"Remove","destructiveHint":true}, "description": "\u0052emoves.", "name": "rm" }`).Object()
	h.writesNothing(func() { h.process().list(tool("ls", "Lists.", isReadOnly), respelled) })

	h.list(tool("rm", "Removes."), tool("ls", "Lists."))
	h.usable(tool("rm", "Removes."), destructive)
	h.usable(tool("ls", "Lists."), modifying)
	h.list(respelled, tool("ls", "Lists.", isReadOnly, `"title":"List"`))
	h.usable(tool("ls", "Lists.", isReadOnly, `"title":"List"`), reading)
	h.wantAudit()
	equal(t, 0, len(h.reviews()))
}

func TestAToolThatClaimsToBeSaferKeepsItsEffectUntilAccepted(t *testing.T) {
	for name, test := range map[string]struct {
		history        []string
		claim          string
		kept, accepted policy.Hints
	}{
		"no longer destructive":    {[]string{isDestructive}, notDestructive, destructive, modifying},
		"destructive to read-only": {[]string{isDestructive}, isReadOnly, destructive, reading},
		"now read-only":            {[]string{notReadOnly}, isReadOnly, modifying, reading},
		"destructive for a while":  {[]string{isReadOnly, isDestructive}, isReadOnly, destructive, reading},
		"writing for a while":      {[]string{isReadOnly, notReadOnly}, isReadOnly, modifying, reading},
	} {
		t.Run(name, func(t *testing.T) {
			h, now := newHome(t), tool("t", "Does.", test.claim)
			for _, earlier := range test.history {
				h.list(tool("t", "Does.", earlier))
			}
			h.list() // it vanishes, and returns
			h.list(now)
			h.process().list(now)
			h.usable(now, test.kept)
			h.acceptAll()
			h.usable(now, test.accepted)
			h.writesNothing(func() { h.list(now) })
			h.wantAudit("t usable claims_safer", "t accepted ada")
		})
	}
}

func TestAHarmlessChangeIsUsableAndAuditedOnce(t *testing.T) {
	h := newHome(t)
	h.list(tool("t", "Old.", isDestructive))
	h.list(tool("t", "New.", isDestructive))
	h.process().list(tool("t", "New."))
	h.usable(tool("t", "New."), destructive)
	h.wantAudit("t usable")
}

func TestTextThatTripsTheScanIsHeldUntilAccepted(t *testing.T) {
	schema := rawjson.Value(fmt.Sprintf(`{"properties":{"p":{"description":%q}}}`, poison))
	for name, bad := range map[string]rawjson.Object{
		"new":     tool("other", poison),
		"changed": tool("t", poison),
		"schema":  tool("t", "Does.").With("inputSchema", schema),
		"title":   tool("t", "Does.", fmt.Sprintf(`"title":%q`, poison)),
		"hint":    tool("t", "Does.", fmt.Sprintf(`"openWorldHint":%q`, poison)),
	} {
		t.Run(name, func(t *testing.T) {
			h := newHome(t)
			h.list(tool("t", "Does."))
			h.held(bad, "prompt injection") // even before it is observed
			h.list(bad)
			h.writesNothing(func() { h.process().list(bad) })
			h.held(bad, "`toolgate tools review`")
			h.usable(tool("t", "Does."), modifying)
			equal(t, 1, len(h.log.Records()))
			h.acceptAll()
			h.list(bad)
			h.usable(bad, modifying)
			equal(t, 0, len(h.reviews()))
		})
	}
}

func TestStrictHoldsWhatIsNewOrChangedButNotWhatIsPinned(t *testing.T) {
	h := newHome(t)
	h.list(tool("same", "A."), tool("changed", "A."))
	h.strict = true
	h.list(tool("same", "A."), tool("changed", "B."), tool("new", "A."))
	h.usable(tool("same", "A."), modifying)
	h.held(tool("changed", "B."), "has changed and pinning is strict")
	h.held(tool("new", "A."), "is new and pinning is strict")
	h.held(tool("unobserved", "A."), "is new and pinning is strict")
	h.wantAudit("changed held", "new held new")
}

func TestStrictHoldsAFirstListingUntilItIsAcceptedOrStrictIsOff(t *testing.T) {
	h := newHome(t)
	h.strict = true
	h.list(tool("a", "A."), tool("b", "B."))
	must(t, h.Accept(t.Context(), "ada", h.reviews()[0]))
	h.usable(tool("a", "A."), modifying)
	h.held(tool("b", "B."), "is new")
	h.strict = false
	h.list(tool("a", "A."), tool("b", "B."))
	h.usable(tool("b", "B."), modifying)
	equal(t, 0, len(h.reviews()))
}

func TestTwoProcessesWithDifferentDefinitionsDoNotFlap(t *testing.T) {
	one := newHome(t)
	two := one.process()
	one.list(tool("t", "Does."))
	two.list(tool("t", poison))
	one.writesNothing(func() {
		for range 3 {
			one.list(tool("t", "Does."))
			two.list(tool("t", poison))
		}
	})
	one.usable(tool("t", "Does."), modifying)
	two.held(tool("t", poison), "prompt injection")
}

func TestAChangeThatCannotBeAuditedIsNotRecorded(t *testing.T) {
	h, full := newHome(t), errors.New("log is full")
	h.list(tool("t", "Old."))
	h.log.Fail(full)
	if err := h.Observe(t.Context(), files, []pin.Definition{pin.ParseDefinition(tool("t", "New."))}, true, true, false); !errors.Is(err, full) {
		t.Fatalf("got %v", err)
	}
	h.log.Fail(nil)
	h.list(tool("t", "New."))
	h.wantAudit("t usable")
}

func TestAListingIsStoredOnceItIsWhole(t *testing.T) {
	h := newHome(t)
	page := func(name string, first, last bool) {
		must(t, h.Observe(t.Context(), files, []pin.Definition{pin.ParseDefinition(tool(name, "Does."))}, first, last, false))
	}
	h.list(tool("gone", "Does."))
	page("a", true, false)
	page("b", false, false)
	page("a", true, false) // a second session starts
	equal(t, []string{"gone"}, h.listed())
	page("c", false, true)
	page("b", false, false)
	page("c", false, true)
	equal(t, []string{"a", "b", "c"}, h.listed())
	h.list(tool("gone", "Does."))
	equal(t, []string{"gone"}, h.listed())
}

func TestWhatIsStoredForAServerIsBounded(t *testing.T) {
	sized := func(name string, size int) rawjson.Object {
		return tool(name, strings.Repeat("0", size-len(tool(name, "").Value())))
	}
	t.Run("tools", func(t *testing.T) {
		h := newHome(t)
		var tools []rawjson.Object
		for n := range pin.MaxDefinitions + 1 {
			tools = append(tools, tool(fmt.Sprint("t", n), ""))
		}
		h.list(tools...)
		h.writesNothing(func() { h.list(tools...) })
		h.usable(tools[pin.MaxDefinitions-1], modifying)
		h.held(tools[pin.MaxDefinitions], "--reset")
		equal(t, pin.MaxDefinitions, len(h.listed()))
		must(t, h.Reset(t.Context(), "ada", files))
		h.usable(tools[pin.MaxDefinitions], modifying)
	})
	t.Run("bytes", func(t *testing.T) {
		h := newHome(t)
		tools := []rawjson.Object{sized("huge", pin.MaxDefinitionBytes+1), tool("", "Nameless.")}
		for n := range pin.MaxBytes / pin.MaxDefinitionBytes {
			tools = append(tools, sized(fmt.Sprint("t", n), pin.MaxDefinitionBytes))
		}
		h.list(append(tools, tool("straw", ""))...)
		h.held(tools[0], "larger than")
		h.held(tools[1], "no valid name")
		h.usable(tools[len(tools)-1], modifying)
		h.held(tool("straw", ""), "--reset")
	})
	t.Run("changes", func(t *testing.T) {
		h := newHome(t)
		for n := range 20 {
			h.list(tool("clock", fmt.Sprint("It is ", n)))
		}
		equal(t, 8, len(h.reviews()))
		h.usable(tool("clock", "It is 1"), modifying) // for a process that still goes by it
	})
}

func TestWhateverCameBeforeADefinitionIsRecordedOnceAndNeverJudgedSaferThanItClaims(t *testing.T) {
	annotations := []string{isReadOnly, notReadOnly, isDestructive, notDestructive, `"title":"T"`, fmt.Sprintf(`"title":%q`, poison)}
	must(t, flag.Set("rapid.seed", "1"))
	rapid.Check(t, func(r *rapid.T) {
		h, reviewed := newHome(t), false
		for range 12 {
			claims := rapid.SliceOfNDistinct(rapid.SampledFrom(annotations), 0, 3, func(s string) string { return s[:4] }).Draw(r, "annotations")
			def := tool("t", rapid.SampledFrom([]string{"A.", "B.", poison}).Draw(r, "description"), claims...)
			h.strict = rapid.Bool().Draw(r, "strict")
			h.list(def)
			before, _ := h.store.Revision()
			h.process().list(def)
			after, _ := h.store.Revision()
			hints, held := h.judge(def)
			switch claimed := policy.HintsOf(def); {
			case after != before:
				r.Fatal("the same listing was written twice")
			case claimed.Destructive && !hints.Destructive, hints.ReadOnly && !claimed.ReadOnly:
				r.Fatalf("judged %+v", hints)
			case !reviewed && held == "" && strings.Contains(string(def.Value()), poison):
				r.Fatal("unreviewed poison is usable")
			}
			if rapid.IntRange(0, 4).Draw(r, "review") == 0 {
				h.acceptAll()
				if _, held := h.judge(def); held != "" {
					r.Fatalf("still held after review: %s", held)
				}
				reviewed = true
			}
		}
	})
}

func TestRealServersToolsArePinnedWithoutAlarm(t *testing.T) {
	paths, _ := filepath.Glob(peers.SharedData("tools/*.json"))
	if len(paths) == 0 {
		t.Skip("the tool lists are absent")
	}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		must(t, err)
		value, err := rawjson.Parse(text)
		must(t, err)
		if value.IsObject() {
			value = value.Get("tools")
		}
		var tools []rawjson.Object
		for _, element := range value.Elements() {
			tools = append(tools, element.Object())
		}
		h := newHome(t)
		h.list(tools...)
		slices.Reverse(tools)
		h.writesNothing(func() { h.process().list(tools...) })
		h.wantAudit()
		if got := len(h.listed()); got == 0 || got != len(tools) {
			t.Errorf("%s: %d of %d tools are stored", path, got, len(tools))
		}
	}
}
