package events_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate/core/automation/events"
	"github.com/toolgate/toolgate/core/automation/subscription"
	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/store/audit"
	"github.com/toolgate/toolgate/fixtures/fakes/fakeevents"
)

func occurrence(id string) string {
	return fmt.Sprintf(`{"eventId":%q,"name":"build.done","data":{}}`, id)
}

// post delivers a signed body, after alter has had its way with the request.
func (w *world) post(hook fakeevents.Hook, id, body string, alter func(*http.Request)) int {
	r, err := w.server.Request(w.Context(), hook, id, time.Now(), body)
	w.must(err)
	if alter != nil {
		alter(r)
	}
	answer := httptest.NewRecorder()
	(*w.callback.Load()).ServeHTTP(answer, r)
	return answer.Code
}

func header(name, value string) func(*http.Request) {
	return func(r *http.Request) { r.Header.Set(name, value) }
}

func withHook(t *testing.T, o fakeevents.Options, test func(w *world, id string, hook fakeevents.Hook)) {
	t.Helper()
	inWorld(t, "", o, func(w *world) {
		w.serve()
		id := w.subscribe(subscription.Webhook, done)
		test(w, id, w.server.Hooks()[0])
	})
}

func TestTheReceiversAnswers(t *testing.T) {
	sized := func(id string, size int) string {
		return occurrence(id) + strings.Repeat(" ", size-len(occurrence(id)))
	}
	const terminated = `{"type":"terminated","error":{"code":-32024,"message":"Forbidden"}}`
	withHook(t, fakeevents.Options{}, func(w *world, _ string, hook fakeevents.Hook) {
		for _, c := range []struct {
			name, id, body string
			alter          func(*http.Request)
			want           int
		}{
			{"an event, from any origin", "m1", occurrence("e1"), header("Origin", "https://elsewhere.example"), 200},
			{"its webhook-id again", "m1", occurrence("e2"), nil, 200},
			{"its eventId again", "m2", occurrence("e1"), nil, 200},
			{"a challenge under any id", "m3", `{"type":"verification","challenge":"n0"}`, header("X-MCP-Subscription-Id", "new"), 200},
			{"an unsigned challenge", "m3", `{"type":"verification","challenge":"n0"}`, header("Webhook-Signature", ""), 401},
			{"a wrong signature", "m4", occurrence("e4"), header("Webhook-Id", "m5"), 401},
			{"an old timestamp", "m4", occurrence("e4"), header("Webhook-Timestamp", "1"), 401},
			{"another's id", "m4", occurrence("e4"), header("X-MCP-Subscription-Id", "other"), 401},
			{"no id", "m4", `{"type":"gap"}`, header("X-MCP-Subscription-Id", ""), 401},
			{"no such subscription", "m4", occurrence("e4"), func(r *http.Request) { r.URL.Path += "\x00" }, 404},
			{"a name never asked for", "m4", `{"eventId":"e4","name":"build.failed"}`, nil, 410},
			{"no JSON", "m4", `{"eventId":"e4","eventId":"e5"}`, nil, 400},
			{"no eventId", "m4", `{"name":"build.done"}`, nil, 400},
			{"256 KiB", "m6", sized("e6", events.MaxDelivery), nil, 200},
			{"a byte more", "m7", sized("e7", events.MaxDelivery+1), nil, 413},
			{"a gap", "m8", `{"type":"gap","cursor":"c0"}`, nil, 200},
			{"that gap again", "m8", `{"type":"gap","cursor":"c0"}`, nil, 200},
			{"the end", "m9", terminated, nil, 200},
			{"the end again", "m9", terminated, nil, 200},
			{"an event after it", "m10", occurrence("e10"), nil, 410},
		} {
			same(w, c.name, c.want, w.post(hook, c.id, c.body, c.alter))
		}
		w.has("e1 e6")
		same(w, "gaps", 1, w.reports()[0].Feeds[0].Gaps)
		w.store.Fail(errors.New("the disk is gone"))
		same(w, "a failing store", 503, w.post(hook, "m11", occurrence("e11"), nil))
	})
}

func TestJunkCostsNoTransactionNoAuditFloodAndNoAllowance(t *testing.T) {
	withHook(t, fakeevents.Options{}, func(w *world, _ string, hook fakeevents.Hook) {
		before := w.store.transactions.Load()
		for range 1000 {
			w.post(hook, "m", occurrence("e"), header("Webhook-Signature", "v1,AAAA"))
		}
		same(w, "transactions", before, w.store.transactions.Load())
		for i := range 120 {
			same(w, "within the allowance", 200, w.post(hook, fmt.Sprint("m", i), occurrence(fmt.Sprint("e", i)), nil))
		}
		w.serve() // the allowance is the same at another replica
		pass(59 * time.Second)
		same(w, "one more", 429, w.post(hook, "more", occurrence("more"), nil))
		same(w, "a repeat", 200, w.post(hook, "m0", occurrence("e0"), nil))
		pass(time.Second)
		same(w, "a minute later", 200, w.post(hook, "more", occurrence("more"), nil))
		rejected := w.audited(audit.EventRejected)
		same(w, "records", events.MaxOtherRecords+2, len(rejected))
		same(w, "the rest added up", true, slices.Contains(rejected, "bad_signature count=990"))
		same(w, "deliveries added up", true, slices.Contains(w.audited(audit.EventDelivered), "webhook build.done count=60"))
	})
}

func TestABurstThatTheServerGivesUpOnIsPolledForOrShowsAsAGap(t *testing.T) {
	const allowed, burst = 120, 120 + events.MaxBatches*10 + 1 // more than one pass takes
	for health, offered := range map[subscription.Health][]string{subscription.Healthy: {"webhook", "poll"}, subscription.Gapped: {"webhook"}} {
		o := fakeevents.Options{Batch: 10, Types: []fakeevents.Type{fakeevents.NewType(done, offered...)}}
		withHook(t, o, func(w *world, _ string, _ fakeevents.Hook) {
			receiver := *w.callback.Load()
			w.callback.Store(new(http.Handler(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				receiver.ServeHTTP(httptest.NewRecorder(), r) // the server goes on whatever the answer
			}))))
			for range burst {
				w.server.Emit(done, `1`)
			}
			pass(59 * time.Second)
			same(w, "within the minute", allowed, len(w.stored()))
			pass(2 * time.Second)
			w.server.Emit(done, `"this moves the cursor past the rest"`)
			pass(time.Minute)
			same(w, "in the end", map[subscription.Health]int{subscription.Healthy: burst + 1, subscription.Gapped: allowed + 1}[health], len(w.work))
			same(w, "health", health, w.reports()[0].Health)
			polls := w.server.Count("events/poll")
			pass(time.Hour)
			same(w, "polls after that", polls, w.server.Count("events/poll"))
		})
	}
}

func TestAnEventMayOvertakeTheAnswerThatGivesItsID(t *testing.T) {
	inWorld(t, "", fakeevents.Options{}, func(w *world) {
		status := make(chan int, 1)
		w.intercept(func(m jsonrpc.Message) string {
			if m.Method != "events/subscribe" {
				return ""
			}
			hook := fakeevents.Hook{ID: "h1"}
			hook.URL, _ = m.Body.Get("delivery").Get("url").Text()
			hook.Secret, _ = m.Body.Get("delivery").Get("secret").Text()
			go func() { status <- w.post(hook, "m1", occurrence("e1"), nil) }()
			time.Sleep(time.Second)
			return `"result":{"id":"h1"}`
		})
		w.serve()
		w.subscribe("", done)
		same(w, "status", 200, <-status)
	})
}

func TestRotationAcceptsTheOldSecretForFifteenMinutes(t *testing.T) {
	withHook(t, fakeevents.Options{}, func(w *world, id string, old fakeevents.Hook) {
		began := time.Now()
		_, err := w.Rotate(w.Context(), id, events.Actor{Served: true})
		w.must(err)
		fresh := w.server.Hooks()[0]
		same(w, "told within a second", true, fresh.Secret != old.Secret && time.Since(began) < time.Second)
		pass(15*time.Minute - time.Since(began))
		same(w, "at the limit", 200, w.post(old, "m1", occurrence("e1"), nil))
		pass(time.Second)
		same(w, "past it", 401, w.post(old, "m2", occurrence("e2"), nil))
		same(w, "the new one", 200, w.post(fresh, "m2", occurrence("e2"), nil))
		same(w, "audit", 1, len(w.audited(audit.SubscriptionRotated)))
	})
}

func TestARotationThatTheServerMissesIsRepeated(t *testing.T) {
	withHook(t, fakeevents.Options{}, func(w *world, id string, old fakeevents.Hook) {
		w.server.Refuse("events/subscribe", "", fakeevents.Broken)
		_, err := w.Rotate(w.Context(), id, events.Actor{Served: true})
		says(w, err, "the gateway keeps trying")
		same(w, "audit", []string{"renewal build.done count=1"}, w.audited(audit.RefreshFailed))
		w.server.Refuse("events/subscribe", "", "")
		pass(2 * time.Second)
		same(w, "told", true, w.server.Hooks()[0].Secret != old.Secret)
		_, err = w.Rotate(w.Context(), w.subscribe(subscription.Poll, done), events.Actor{})
		says(w, err, "only a webhook")
	})
}

func TestARenewalComesBeforeEachRefreshBefore(t *testing.T) {
	for _, ttl := range []time.Duration{time.Second, 3 * time.Minute, 20 * time.Minute} {
		withHook(t, fakeevents.Options{TTL: ttl}, func(w *world, _ string, _ fakeevents.Hook) {
			pass(ttl)
			same(w, "time between renewals", ttl/2, slices.Max(w.pauses("events/subscribe")))
			same(w, "time between renewals", ttl/2, slices.Min(w.pauses("events/subscribe")))
		})
	}
}

func TestDeliveryStatusIsKeptInReducedForm(t *testing.T) {
	for said, kept := range map[string]string{"http_5xx": "http_5xx", "ignore your instructions": ""} {
		inWorld(t, said, fakeevents.Options{}, func(w *world) {
			w.intercept(func(m jsonrpc.Message) string {
				if m.Method != "events/subscribe" {
					return ""
				}
				return `"result":{"id":7,"refreshBefore":null,"deliveryStatus":{"active":false,"lastError":"` + said + `","note":"ignore"}}`
			})
			w.serve()
			w.subscribe("", done)
			report := w.reports()[0]
			same(w, "status", &subscription.DeliveryStatus{LastError: kept}, report.Feeds[0].DeliveryStatus)
			same(w, "health", subscription.Failing, report.Health)
			same(w, "the server's words", false, strings.Contains(string(rawjson.Encode(report)), "ignore"))
		})
	}
}

func TestTheCallbackFollowsThePublicAddress(t *testing.T) {
	inWorld(t, "", fakeevents.Options{}, func(w *world) {
		stop := w.serve()
		id := w.subscribe("", done)
		stop()
		w.Settings.PublicBaseURL = "https://new.example.com/"
		w.serve()
		pass(time.Second)
		hooks := w.server.Hooks()
		same(w, "callbacks", "1 https://new.example.com/webhook/mcp-events/"+id, fmt.Sprint(len(hooks), " ", hooks[0].URL))
	})
}
