package approval_test

import (
	"errors"
	"testing"
	"time"

	"github.com/toolgate/toolgate/core/approval"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/server"
)

var (
	noon   = time.Date(2027, 1, 1, 12, 0, 0, 0, time.UTC)
	limits = approval.Limits{TTL: 5 * time.Minute, MaxPending: 1}
)

func question(arguments string) approval.Question {
	return approval.NewQuestion(approval.Call{Server: server.ID{Agent: "nova", Name: "files"}, Tool: "remove", Arguments: rawjson.Value(arguments)})
}

func TestAnApprovalLetsOneRepeatOfTheSameCallRun(t *testing.T) {
	var ledger approval.Ledger
	advance := func(arguments, newID string, want approval.Action) {
		t.Helper()
		if step := ledger.Advance(question(arguments), newID, limits, noon); step.Action != want {
			t.Fatalf("%s: got %+v, want action %d", arguments, step, want)
		}
	}
	advance(`{"a":1,"b":2}`, "first", approval.Open)
	advance(`{"b":2, "a":1}`, "", approval.Wait)
	advance(`{"a":2}`, "", approval.Refuse) // Only one card may be pending.
	if _, err := ledger.Decide("first", approval.Decision{Approve: true, By: "ada"}, noon); err != nil {
		t.Fatal(err)
	}
	advance(`{"a":1,"b":2}`, "", approval.Spend)
	advance(`{"a":1,"b":2}`, "second", approval.Open)
}

func TestACardCanBeDecidedUntilItsTimeIsUp(t *testing.T) {
	for after, want := range map[time.Duration]error{limits.TTL - 1: nil, limits.TTL: approval.ErrSettled} {
		var ledger approval.Ledger
		ledger.Advance(question(`{}`), "card", limits, noon)
		if _, err := ledger.Decide("card", approval.Decision{By: "ada"}, noon.Add(after)); !errors.Is(err, want) {
			t.Errorf("after %s: got %v, want %v", after, err, want)
		}
	}
}
