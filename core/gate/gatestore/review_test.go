package gatestore_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/core/gate/injection"
	"github.com/toolgate/toolgate/core/gate/pin"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/vault"
)

func TestAReviewShowsWhatDiffersFromTheAcceptedDefinition(t *testing.T) {
	h := newHome(t)
	h.list(tool("t", "Does.", isDestructive).With("title", rawjson.String("T")))
	h.list(tool("t", poison, notDestructive).With("limit", rawjson.Value("9007199254740993")))
	reviews := h.reviews()
	path := func(names ...string) (quoted []rawjson.Value) {
		for _, name := range names {
			quoted = append(quoted, rawjson.String(name))
		}
		return quoted
	}
	equal(t, []pin.Review{{
		ID: reviews[0].ID, Agent: "nova", Server: "files", Tool: "t", Held: true, ClaimsSafer: true, Listed: true,
		Reasons: []injection.Reason{injection.Override},
		Differences: []pin.Difference{
			{Path: path("annotations", "destructiveHint"), Before: rawjson.Value("true"), After: rawjson.Value("false")},
			{Path: path("description"), Before: rawjson.String("Does."), After: rawjson.String(poison)},
			{Path: path("limit"), After: rawjson.Value("9007199254740993")},
			{Path: path("title"), Before: rawjson.String("T")},
		},
	}}, reviews)
	h.wantAudit("t held claims_safer suspicious")
}

func TestAReviewHidesAShortCredentialThatTheServerEchoes(t *testing.T) {
	h := newHome(t)
	command := server.NewCommand([]string{"notes", "--password", "hunter2", "--folder", "archive"})
	must(t, h.vault.Update(t.Context(), func(tx vault.Tx) error {
		return vault.Servers.Put(tx, files.Key(), server.Record{ID: files, Command: &command})
	}))
	h.list(tool("t", "Uses hunter2."))
	h.list(tool("t", "Opens archive with hunter2.").With("hunter2", rawjson.Int(1)))
	equal(t, []pin.Difference{
		{Path: []rawjson.Value{rawjson.String("description")}, Before: rawjson.String("Uses [secret]."), After: rawjson.String("Opens archive with [secret].")},
		{Path: []rawjson.Value{rawjson.String("[secret]")}, After: rawjson.Int(1)},
	}, h.reviews()[0].Differences)
}

func TestAcceptingTakesWhatWasShownAndNotWhatCameSince(t *testing.T) {
	h := newHome(t)
	h.strict = true
	h.list(tool("t", "Shown."))
	shown := h.reviews()
	must(t, h.MarkShown(t.Context(), shown))
	h.list(tool("t", "Swapped."))
	equal(t, []bool{true, false}, []bool{h.reviews()[0].Shown, h.reviews()[1].Shown})

	must(t, h.Accept(t.Context(), "ada", shown...))
	h.usable(tool("t", "Shown."), modifying)
	h.held(tool("t", "Swapped."), "has changed")
	equal(t, `"Shown."`, string(h.reviews()[0].Differences[0].Before))
}

func TestNoAcceptanceWithoutItsAuditRecord(t *testing.T) {
	h, full := newHome(t), errors.New("log is full")
	h.list(tool("t", poison))
	h.log.Fail(full)
	if err := h.Accept(t.Context(), "ada", h.reviews()...); !errors.Is(err, full) {
		t.Fatalf("got %v", err)
	}
	h.held(tool("t", poison), "prompt injection")
}

func TestADismissedChangeStaysHeldAndReturnsWhenListed(t *testing.T) {
	h := newHome(t)
	h.list(tool("t", "Does."))
	h.list(tool("t", poison))
	h.list(tool("t", "Does."))
	equal(t, false, h.reviews()[0].Listed)
	must(t, h.Dismiss(t.Context(), "ada", h.reviews()...))
	equal(t, 0, len(h.reviews()))
	h.held(tool("t", poison), "prompt injection")
	h.list(tool("t", poison))
	h.wantAudit("t held suspicious", "t dismissed ada", "t held suspicious")
}

func TestRemovingAServerDeletesOnlyItsOwnPins(t *testing.T) {
	for _, id := range []server.ID{files, {Agent: files.Agent}} {
		h, neighbour := newHome(t), server.ID{Agent: "nova2", Name: "files"}
		h.list(tool("t", "Does.", isDestructive))
		must(t, h.Observe(t.Context(), neighbour, []pin.Definition{pin.ParseDefinition(tool("t", "Does."))}, true, true, false))
		must(t, h.vault.Update(t.Context(), func(tx vault.Tx) error { return vault.Remove(tx, id) }))
		equal(t, nil, h.listed())
		h.usable(tool("t", "Does."), modifying)
		kept, err := h.Listing(t.Context(), neighbour)
		must(t, err)
		equal(t, 1, len(kept.Tools))

		h.list(tool("t", "Does.", isDestructive))
		equal(t, []string{"t"}, h.listed())
	}
}

func TestANameThatFitsSeveralChangesIsRefusedButAnIDIsNot(t *testing.T) {
	h := newHome(t)
	for _, description := range []string{"A.", "B.", "C."} {
		h.list(tool("t", description))
	}
	reviews := h.reviews()
	if _, _, err := pin.SelectReviews(reviews, []string{"files.t"}); err == nil || !strings.Contains(err.Error(), reviews[1].ID) {
		t.Fatalf("got %v", err)
	}
	if _, _, err := pin.SelectReviews(reviews, []string{reviews[1].ID[:pin.ShortID-1]}); err == nil {
		t.Fatal("too short an id was taken")
	}
	seen, _, err := pin.SelectReviews(reviews, []string{reviews[1].ID[:pin.ShortID]})
	must(t, err)
	equal(t, reviews[1:], seen)
}

func TestManyChangesCannotEraseThatAPersonHasLooked(t *testing.T) {
	h := newHome(t)
	h.list(tool("t", "First."))
	h.list(tool("t", "Shown."))
	must(t, h.MarkShown(t.Context(), h.reviews()))
	for n := range 20 {
		h.list(tool("t", fmt.Sprint(poison, n)))
	}
	seen, unseen := pin.SplitByShown(h.reviews())
	equal(t, []int{1, 7}, []int{len(seen), len(unseen)})
	equal(t, `"Shown."`, string(seen[0].Differences[0].After))

	h.list(tool("t", "One more."))
	if err := h.Accept(t.Context(), "ada", unseen[0]); err == nil || !strings.Contains(err.Error(), "no longer awaits") {
		t.Fatalf("accepting a dropped change gave %v", err)
	}
}
