package events_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate/core/automation/events"
	"github.com/toolgate/toolgate/core/automation/subscription"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/rawjson"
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
		inWorld(t, fmt.Sprint(c), fakeevents.Options{Types: manyTypes(c.types), PageSize: c.perPage}, func(w *world) {
			offer, err := w.Discover(w.Context(), ci)
			w.must(err)
			same(w, "types", c.read, len(offer.Types))
			same(w, "partial", c.read < c.types, offer.Partial)
			same(w, "deliveries", []subscription.Delivery{"webhook", "push", "poll"}, offer.Types[0].Delivery)
			same(w, "arguments", true, offer.Types[0].Arguments.Get("properties", "branch").IsObject())

			_, err = w.try(events.Request{Names: []string{"absent"}, Delivery: "poll"})
			says(w, err, map[bool]string{true: "the server refused with code -32023", false: "has no event"}[offer.Partial])
		})
	}
}

func TestAServerThatDeclaresNoEventsIsNotAskedForAny(t *testing.T) {
	for _, dialect := range dialects {
		inWorld(t, string(dialect), fakeevents.Options{Dialect: dialect, Undeclared: true}, func(w *world) {
			_, err := w.try(events.Request{Names: []string{done}})
			says(w, err, "does not declare MCP Events")
			same(w, "lists", 0, w.server.Count("events/list"))
		})
	}
}

func TestARequestIsCheckedFieldByField(t *testing.T) {
	arguments := func(name string, size int) map[string]rawjson.Value {
		return map[string]rawjson.Value{name: rawjson.Value(`{"branch":"` + strings.Repeat("x", size-len(`{"branch":""}`)) + `"}`)}
	}
	inWorld(t, "", fakeevents.Options{}, func(w *world) {
		one := []string{done}
		for i, c := range []struct {
			events.Request
			blamed string
		}{
			{events.Request{Names: []string{done, done}, Arguments: arguments(done, events.MaxArguments), Mode: "normal"}, ""},
			{events.Request{Names: one, Arguments: arguments(done, events.MaxArguments+1)}, "arguments"},
			{events.Request{Names: one, Arguments: arguments("branch", 20)}, "arguments"},
			{events.Request{Names: one, Arguments: map[string]rawjson.Value{done: rawjson.Value(`[]`)}}, "arguments"},
			{events.Request{}, "event_types"},
			{events.Request{Names: []string{"a\nb"}}, "event_types"},
			{events.Request{Names: []string{"absent"}}, "event_types"},
			{events.Request{Names: one, Mode: "write"}, "mode"},
			{events.Request{Names: one, Delivery: "pigeon"}, "delivery"},
			{events.Request{Names: one, ServerKey: "whpk_AAAA"}, "server_key"},
		} {
			_, err := w.try(c.Request)
			same(w, fmt.Sprint(i, err), c.blamed, problem.FieldOf(err))
		}
		same(w, "audit", []string{"webhook normal build.done"}, w.audited(audit.SubscriptionCreated))
	})
}

func TestASubscriptionThatFailsHalfwayIsUndone(t *testing.T) {
	everyWay(t, func(w *world, by subscription.Delivery) {
		w.serve()
		_, err := w.try(events.Request{
			Names: []string{done, failed}, Delivery: string(by), Arguments: map[string]rawjson.Value{failed: rawjson.Value(`{"typo":1}`)},
		})
		says(w, err, "nothing was subscribed: build.failed: the server refused with code -32602")
		pass(time.Minute)
		same(w, "left", 0, len(w.reports())+len(w.server.Hooks())+w.server.OpenStreams()+len(w.audited(audit.SubscriptionCreated)))
	})
}

func TestAFailedChallengeNamesThePublicAddress(t *testing.T) {
	inWorld(t, "", fakeevents.Options{}, func(w *world) {
		w.serve()
		w.callback.Store(nil)
		_, err := w.try(events.Request{Names: []string{done}})
		says(w, err, "check that the public address leads to this gateway")
	})
}

func TestNothingIsSubscribedThatCannotBeAudited(t *testing.T) {
	inWorld(t, "", fakeevents.Options{}, func(w *world) {
		w.serve()
		w.log.Fail(fmt.Errorf("the disk is full"))
		_, err := w.try(events.Request{Names: []string{done}})
		says(w, err, "the disk is full")
		same(w, "left", 0, len(w.reports())+len(w.server.Hooks()))
	})
}

func TestAWebhookStaysPendingUntilAGatewayRuns(t *testing.T) {
	inWorld(t, "", fakeevents.Options{}, func(w *world) {
		id := w.subscribe("", done)
		same(w, "status", subscription.Pending, w.reports()[0].Status)
		same(w, "requests", 0, w.server.Count("events/subscribe"))
		w.serve()
		pass(time.Second)
		same(w, "status", subscription.Active, w.reports()[0].Status)
		call := w.server.Calls("events/subscribe")[0]
		same(w, "request", fakeevents.Call{Method: call.Method, Name: done, Arguments: "{}", MaxAge: 5 * time.Minute, TTL: 24 * time.Hour, At: call.At}, call)
		same(w, "callback", public+"/webhook/mcp-events/"+id, w.server.Hooks()[0].URL)
	})
}

func TestAnUnsubscribeOvertakesARenewalUnderWay(t *testing.T) {
	inWorld(t, "", fakeevents.Options{}, func(w *world) {
		id := w.subscribe("", done)
		w.intercept(func(m jsonrpc.Message) string {
			if m.Method == "events/subscribe" {
				time.Sleep(5 * time.Second)
				return `"result":{"id":"h1"}`
			}
			return ""
		})
		w.serve()
		pass(time.Second)
		_, err := w.Unsubscribe(w.Context(), id, "")
		w.must(err)
		pass(5 * time.Second)
		same(w, "times that the server was told", 2, w.server.Count("events/unsubscribe"))
	})
}

func TestAnUnsubscribeHoldsWhenTheServerCannotBeTold(t *testing.T) {
	inWorld(t, "", fakeevents.Options{}, func(w *world) {
		w.serve()
		id := w.subscribe("", done)
		w.front.Store(nil)
		told, err := w.Unsubscribe(w.Context(), id, "")
		w.must(err)
		same(w, "told", false, told)
		same(w, "status", 404, w.post(w.server.Hooks()[0], "m1", occurrence("e1"), nil))
	})
}

func TestTwentyPollSubscriptionsFit(t *testing.T) {
	inWorld(t, "", fakeevents.Options{Types: manyTypes(21)}, func(w *world) {
		w.subscribe(subscription.Push, "t0")
		for i := range 20 {
			w.subscribe(subscription.Poll, fmt.Sprint("t", i))
		}
		_, err := w.try(events.Request{Names: []string{"t20"}, Delivery: "poll"})
		says(w, err, "max_poll_subscriptions")
		w.subscribe(subscription.Push, "t20")
	})
}
