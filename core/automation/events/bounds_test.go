package events_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate/core/automation/events"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/fixtures/fakes/fakeevents"
)

func TestDiscoveryKeepsSoMuchOfADescriptionAndASchema(t *testing.T) {
	for _, over := range []int{0, 1} {
		kind := fakeevents.NewType(done)
		kind.Description = strings.Repeat("d", 4<<10+over)
		kind.InputSchema = []byte(`{"title":"` + strings.Repeat("s", 64<<10+over-len(`{"title":""}`)) + `"}`)
		inWorld(t, fmt.Sprint(over), fakeevents.Options{Types: []fakeevents.Type{kind}}, func(w *world) {
			offer, err := w.Discover(w.Context(), ci)
			w.must(err)
			same(w, "the description is whole", over == 0, offer.Types[0].Description == kind.Description)
			same(w, "the schema is kept", over == 0, offer.Types[0].Arguments != nil)
		})
	}
}

func TestASubscriptionHas200NamesOf200Bytes(t *testing.T) {
	var (
		types []fakeevents.Type
		names []string
	)
	for i := range 200 {
		names = append(names, fmt.Sprintf("%0200d", i))
		types = append(types, fakeevents.NewType(names[i]))
	}
	inWorld(t, "", fakeevents.Options{Types: types}, func(w *world) {
		for refusal, names := range map[string][]string{"1 to 200 events": append(names, "more"), "1 to 200 bytes": {names[0] + "0"}} {
			_, err := w.try(events.Request{Names: names})
			says(w, err, refusal)
			same(w, "the field", "event_types", problem.FieldOf(err))
		}
		_, err := w.try(events.Request{Names: names, Delivery: "poll"})
		w.must(err)
	})
}

func TestACursorHas16KiBAtMost(t *testing.T) {
	for size, want := range map[int]string{16 << 10: "<nil>", 16<<10 + 1: "more than 16 KiB"} {
		inWorld(t, fmt.Sprint(size), fakeevents.Options{}, func(w *world) {
			w.intercept(func(m jsonrpc.Message) string {
				if m.Method != "events/poll" {
					return ""
				}
				return `"result":{"events":[],"cursor":"` + strings.Repeat("c", size-2) + `"}`
			})
			_, err := w.try(events.Request{Names: []string{done}, Delivery: "poll"})
			same(w, fmt.Sprint(err), true, strings.Contains(fmt.Sprint(err), want))
		})
	}
}

func TestAServerHas30SecondsToAnswer(t *testing.T) {
	for wait, want := range map[time.Duration]string{29 * time.Second: "<nil>", 31 * time.Second: "within 30s"} {
		inWorld(t, wait.String(), fakeevents.Options{}, func(w *world) {
			w.intercept(func(m jsonrpc.Message) string {
				if m.Method == "events/list" {
					time.Sleep(wait)
				}
				return ""
			})
			_, err := w.Discover(w.Context(), ci)
			same(w, fmt.Sprint(err), true, strings.Contains(fmt.Sprint(err), want))
			pass(time.Minute)
		})
	}
}
