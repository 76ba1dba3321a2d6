package events_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate/adapters/commandline"
	"github.com/toolgate/toolgate/core/automation/events"
	"github.com/toolgate/toolgate/core/automation/subscription"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/fixtures/fakes/fakeevents"
)

func manyTypes(n int) (types []fakeevents.Type) {
	for i := range n {
		types = append(types, fakeevents.NewType(fmt.Sprint("t", i)))
	}
	return types
}

func TestDiscoveryReadsTenPagesAndTwoHundredTypes(t *testing.T) {
	for _, c := range []struct{ types, perPage, read int }{{10, 1, 10}, {11, 1, 10}, {200, 50, 200}, {201, 50, 200}, {201, 0, 200}} {
		withFixture(t, fmt.Sprint(c), fakeevents.Options{Types: manyTypes(c.types), PageSize: c.perPage}, func(f *fixture) {
			listing, err := f.Discover(f.Context(), ci)
			f.must(err)
			equal(f, "types", c.read, len(listing.Types))
			equal(f, "partial", c.read < c.types, listing.Partial)
			equal(f, "deliveries", []subscription.Delivery{"webhook", "push", "poll"}, listing.Types[0].Delivery)
			equal(f, "arguments", true, listing.Types[0].Arguments.Get("properties", "branch").IsObject())

			_, err = f.trySubscribe(events.Request{Names: []string{"absent"}, Delivery: "poll"})
			wantError(f, err, map[bool]string{true: "the server refused: ", false: "has no event"}[listing.Partial])
		})
	}
}

func TestAServerThatDeclaresNoEventsIsNotAskedForAny(t *testing.T) {
	for _, dialect := range dialects {
		withFixture(t, string(dialect), fakeevents.Options{Dialect: dialect, Undeclared: true}, func(f *fixture) {
			_, err := f.trySubscribe(events.Request{Names: []string{done}})
			wantError(f, err, "does not declare MCP Events")
			equal(f, "lists", 0, f.server.Count("events/list"))
		})
	}
}

func TestARequestIsCheckedFieldByField(t *testing.T) {
	arguments := func(name string, size int) map[string]rawjson.Value {
		return map[string]rawjson.Value{name: rawjson.Value(`{"branch":"` + strings.Repeat("x", size-len(`{"branch":""}`)) + `"}`)}
	}
	withFixture(t, "", fakeevents.Options{}, func(f *fixture) {
		one := []string{done}
		for i, c := range []struct {
			events.Request
			field string
		}{
			{events.Request{Names: []string{done, done}, Arguments: arguments(done, 4<<10), Mode: "normal"}, ""},
			{events.Request{Names: one, Arguments: arguments(done, 4<<10+1)}, "arguments"},
			{events.Request{Names: one, Arguments: arguments("branch", 20)}, "arguments"},
			{events.Request{Names: one, Arguments: map[string]rawjson.Value{done: rawjson.Value(`[]`)}}, "arguments"},
			{events.Request{}, "event_types"},
			{events.Request{Names: []string{"a\nb"}}, "event_types"},
			{events.Request{Names: []string{"absent"}}, "event_types"},
			{events.Request{Names: one, Mode: "write"}, "mode"},
			{events.Request{Names: one, Delivery: "pigeon"}, "delivery"},
			{events.Request{Names: one, ServerKey: "whpk_AAAA"}, "server_key"},
		} {
			_, err := f.trySubscribe(c.Request)
			equal(f, fmt.Sprint(i, err), c.field, problem.FieldOf(err))
		}
		equal(f, "audit", []string{"webhook normal build.done"}, f.audited(audit.SubscriptionCreated))
	})
}

func TestASubscriptionThatFailsHalfwayIsUndone(t *testing.T) {
	forEachDelivery(t, func(f *fixture, by subscription.Delivery) {
		f.serve()
		_, err := f.trySubscribe(events.Request{
			Names: []string{done, failed}, Delivery: string(by), Arguments: map[string]rawjson.Value{failed: rawjson.Value(`{"typo":1}`)},
		})
		wantError(f, err, "nothing was subscribed: build.failed: the server refused: ")
		advance(time.Minute)
		equal(f, "left", 0, len(f.reports())+len(f.server.Hooks())+f.server.OpenStreams()+len(f.audited(audit.SubscriptionCreated)))
	})
}

func TestAFailedChallengeNamesThePublicAddress(t *testing.T) {
	withFixture(t, "", fakeevents.Options{}, func(f *fixture) {
		f.serve()
		f.callback.Store(nil)
		_, err := f.trySubscribe(events.Request{Names: []string{done}})
		wantError(f, err, "check that the public address leads to this gateway")
	})
}

func TestNothingIsSubscribedThatCannotBeAudited(t *testing.T) {
	withFixture(t, "", fakeevents.Options{}, func(f *fixture) {
		f.serve()
		f.log.Fail(fmt.Errorf("the disk is full"))
		_, err := f.trySubscribe(events.Request{Names: []string{done}})
		wantError(f, err, "the disk is full")
		equal(f, "left", 0, len(f.reports())+len(f.server.Hooks()))
	})
}

func TestAWebhookStaysPendingUntilAGatewayRuns(t *testing.T) {
	withFixture(t, "", fakeevents.Options{}, func(f *fixture) {
		id := f.subscribe("", done)
		equal(f, "status", subscription.Pending, f.reports()[0].Status)
		equal(f, "requests", 0, f.server.Count("events/subscribe"))
		f.serve()
		advance(time.Second)
		equal(f, "status", subscription.Active, f.reports()[0].Status)
		call := f.server.Calls("events/subscribe")[0]
		equal(f, "request", fakeevents.Call{Method: call.Method, Name: done, Arguments: "{}", MaxAge: 24 * time.Hour, TTL: 24 * time.Hour, At: call.At}, call)
		equal(f, "callback", public+"/webhook/mcp-events/"+id, f.server.Hooks()[0].URL)
	})
}

func TestAnUnsubscribeOvertakesARenewalUnderWay(t *testing.T) {
	withFixture(t, "", fakeevents.Options{}, func(f *fixture) {
		id := f.subscribe("", done)
		f.intercept(func(m jsonrpc.Message) string {
			if m.Method == "events/subscribe" {
				time.Sleep(5 * time.Second)
				return `"result":{"id":"h1"}`
			}
			return ""
		})
		f.serve()
		advance(time.Second)
		_, err := f.Unsubscribe(f.Context(), id, "")
		f.must(err)
		advance(5 * time.Second)
		equal(f, "times that the server was told", 2, f.server.Count("events/unsubscribe"))
	})
}

func TestAnUnsubscribeHoldsWhenTheServerCannotBeTold(t *testing.T) {
	withFixture(t, "", fakeevents.Options{}, func(f *fixture) {
		f.serve()
		id := f.subscribe("", done)
		f.serverHandler.Store(nil)
		told, err := f.Unsubscribe(f.Context(), id, "")
		f.must(err)
		equal(f, "told", false, told)
		equal(f, "status", 404, f.post(f.server.Hooks()[0], "m1", occurrence("e1"), nil))
	})
}

func TestAHomeHasTwentyPollSubscriptionsAtMost(t *testing.T) {
	withFixture(t, "", fakeevents.Options{Types: manyTypes(21)}, func(f *fixture) {
		f.subscribe(subscription.Push, "t0")
		for i := range 20 {
			f.subscribe(subscription.Poll, fmt.Sprint("t", i))
		}
		_, err := f.trySubscribe(events.Request{Names: []string{"t20"}, Delivery: "poll"})
		wantError(f, err, "max_poll_subscriptions")
		f.subscribe(subscription.Push, "t20")
	})
}

func TestAStoredProblemKeepsItsRemedyWithoutNamingACommand(t *testing.T) {
	withFixture(t, "", fakeevents.Options{}, func(f *fixture) {
		f.serve()
		f.subscribe(subscription.Poll, done)
		f.setStatus(server.Disconnected)
		advance(time.Minute)
		report := f.reports()[0]
		stored := problem.FromText(report.Feeds[0].Problem, report.Feeds[0].Remedies)
		_, discovery := f.Discover(f.Context(), ci)
		for _, err := range []error{report.Err(), stored, discovery} {
			equal(f, "the text names a command", false, strings.Contains(err.Error(), "toolgate"))
			wantError(f, errors.New(commandline.Describe(err)), "is disconnected: an administrator must reconnect it with `toolgate connect ci --agent nova`")
		}
		f.setStatus(server.Connected)
		advance(time.Minute)
		equal(f, "remedies left", 0, len(f.reports()[0].Feeds[0].Remedies))
	})
}

func TestDiscoveryLimitsTheSizeOfDescriptionsAndSchemas(t *testing.T) {
	for _, over := range []int{0, 1} {
		kind := fakeevents.NewType(done)
		kind.Description = strings.Repeat("d", 4<<10+over)
		kind.InputSchema = []byte(`{"title":"` + strings.Repeat("s", 64<<10+over-len(`{"title":""}`)) + `"}`)
		withFixture(t, fmt.Sprint(over), fakeevents.Options{Types: []fakeevents.Type{kind}}, func(f *fixture) {
			listing, err := f.Discover(f.Context(), ci)
			f.must(err)
			equal(f, "the description is whole", over == 0, listing.Types[0].Description == kind.Description)
			equal(f, "the schema is kept", over == 0, listing.Types[0].Arguments != nil)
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
	withFixture(t, "", fakeevents.Options{Types: types}, func(f *fixture) {
		for enqueueErr, names := range map[string][]string{"1 to 200 events": append(names, "more"), "1 to 200 bytes": {names[0] + "0"}} {
			_, err := f.trySubscribe(events.Request{Names: names})
			wantError(f, err, enqueueErr)
			equal(f, "the field", "event_types", problem.FieldOf(err))
		}
		_, err := f.trySubscribe(events.Request{Names: names, Delivery: "poll"})
		f.must(err)
	})
}

func TestACursorHas16KiBAtMost(t *testing.T) {
	for size, want := range map[int]string{16 << 10: "<nil>", 16<<10 + 1: "more than 16 KiB"} {
		withFixture(t, fmt.Sprint(size), fakeevents.Options{}, func(f *fixture) {
			f.intercept(func(m jsonrpc.Message) string {
				if m.Method != "events/poll" {
					return ""
				}
				return `"result":{"events":[],"cursor":"` + strings.Repeat("c", size-2) + `"}`
			})
			_, err := f.trySubscribe(events.Request{Names: []string{done}, Delivery: "poll"})
			equal(f, fmt.Sprint(err), true, strings.Contains(fmt.Sprint(err), want))
		})
	}
}

func TestAServerHas30SecondsToAnswer(t *testing.T) {
	for wait, want := range map[time.Duration]string{29 * time.Second: "<nil>", 31 * time.Second: "within 30s"} {
		withFixture(t, wait.String(), fakeevents.Options{}, func(f *fixture) {
			f.intercept(func(m jsonrpc.Message) string {
				if m.Method == "events/list" {
					time.Sleep(wait)
				}
				return ""
			})
			_, err := f.Discover(f.Context(), ci)
			equal(f, fmt.Sprint(err), true, strings.Contains(fmt.Sprint(err), want))
			advance(time.Minute)
		})
	}
}
