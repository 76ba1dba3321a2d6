package events_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/toolgate/toolgate/core/automation/events"
	"github.com/toolgate/toolgate/core/automation/subscription"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/fixtures/fakes/fakeevents"
)

func (f *fixture) retry(id string) subscription.Report {
	f.Helper()
	report, err := f.Retry(f.Context(), id, events.Actor{GatewayRunning: true})
	f.must(err)
	return report
}

// takeServerDown returns once the server has been down for long, just after a failed try.
func (f *fixture) takeServerDown() {
	f.serverHandler.Store(nil)
	f.server.DropStreams()
	advance(time.Hour)
	advance(time.Until(f.reports()[0].NextTry) + time.Second)
}

func TestARetryTriesAtOnceAndReportsTheOutcome(t *testing.T) {
	forEachDelivery(t, func(f *fixture, by subscription.Delivery) {
		f.serve()
		id := f.subscribe(by, done)
		equal(f, "of a healthy one", subscription.Healthy, f.retry(id).Health)
		f.takeServerDown()
		before := f.reports()[0]
		equal(f, "the next try is minutes away", true, before.Health == subscription.Failing && time.Until(before.NextTry) > 5*time.Minute)

		after := f.retry(id)
		equal(f, "failures", before.Feeds[0].Failures+1, after.Feeds[0].Failures)
		equal(f, "still failing", true, after.Health == subscription.Failing && after.NextTry.After(time.Now()))

		f.intercept(nil)
		f.server.Emit(done, `1`)
		began := time.Now()
		after = f.retry(id)
		equal(f, "healthy at once", true, after.Health == subscription.Healthy && after.NextTry.IsZero() && time.Since(began) < time.Second)
		advance(time.Second)
		f.wantEvents("e1")
	})
}

func TestARetryTakesUpATerminatedSubscriptionFromItsCursor(t *testing.T) {
	forEachDelivery(t, func(f *fixture, by subscription.Delivery) {
		f.serve()
		id := f.subscribe(by, done)
		f.server.Terminate(done, fakeevents.Forbidden)
		advance(time.Minute)
		equal(f, "while the server refuses", subscription.Terminated, f.retry(id).Status)
		f.server.Terminate(done, "")
		f.server.Emit(done, `1`)
		report := f.retry(id)
		equal(f, "once it accepts", true, report.Status == subscription.Active && report.Health == subscription.Healthy)
		advance(time.Second)
		f.wantEvents("e1")
	})
}

func TestARetryIsRefusedIfItWouldDoubleTheWorkOrCannotWork(t *testing.T) {
	withFixture(t, "", fakeevents.Options{}, func(f *fixture) {
		f.serve()
		id := f.subscribe(subscription.Poll, done)
		f.server.Terminate(done, fakeevents.Forbidden)
		advance(time.Minute)
		f.server.Terminate(done, "")
		replacement := f.subscribe(subscription.Push, done)
		_, err := f.Retry(f.Context(), id, events.Actor{})
		wantError(f, err, "already gets build.done from subscription "+replacement)
		f.setStatus(server.Disconnected)
		_, err = f.Retry(f.Context(), replacement, events.Actor{})
		wantError(f, err, "disconnected")
	})
}

func TestAnyAnswerOfTheServerEndsTheBackOff(t *testing.T) {
	for name, succeed := range map[string]func(f *fixture, other string){
		"a discovery": func(f *fixture, _ string) {
			_, err := f.Discover(f.Context(), ci)
			f.must(err)
		},
		"a new subscription":   func(f *fixture, _ string) { f.subscribe(subscription.Push, "t2") },
		"another subscription": func(f *fixture, other string) { f.retry(other) },
		"a delivery":           func(f *fixture, _ string) { f.server.Emit("t1", `1`) },
	} {
		withFixture(t, name, fakeevents.Options{Types: manyTypes(3)}, func(f *fixture) {
			f.serve()
			f.subscribe(subscription.Poll, "t0")
			other := f.subscribe(subscription.Webhook, "t1")
			f.takeServerDown()
			f.intercept(nil)
			advance(time.Second)
			equal(f, "before", subscription.Failing, f.reports()[0].Health)
			succeed(f, other)
			advance(time.Second)
			for _, r := range f.reports() {
				equal(f, "problem", "", r.Problem)
			}
		})
	}
}

func TestABusyFeedHasAFailingOneTriedOnceAMinuteAtMost(t *testing.T) {
	withFixture(t, "", fakeevents.Options{}, func(f *fixture) {
		f.serve()
		f.subscribe(subscription.Poll, failed, done)
		f.serverHandler.Store(new(http.Handler(http.HandlerFunc(func(to http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Mcp-Name") == failed {
				to.WriteHeader(http.StatusBadGateway)
				return
			}
			f.server.ServeHTTP(to, r)
		}))))
		advance(10 * time.Minute)
		if n := f.reports()[0].Feeds[0].Failures; n < 10 || n > 15 {
			f.Errorf("%d tries in ten minutes", n)
		}
	})
}
