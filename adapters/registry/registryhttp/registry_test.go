package registryhttp_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/toolgate/toolgate/adapters/registry/registryhttp"
	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/fixtures/fakes/fakeregistry"
)

func open(t *testing.T, fake *fakeregistry.Registry) *registryhttp.Registry {
	t.Helper()
	r, err := registryhttp.New(fake.Client(), "https://registry.example/v0.1/?key=canary")
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func answering(body string) fakeregistry.Fault {
	return func(w http.ResponseWriter, _ *http.Request) bool {
		fmt.Fprint(w, body)
		return true
	}
}

func TestGetFetchesExactlyWhatWasAskedFor(t *testing.T) {
	fake := fakeregistry.New(fakeregistry.Server("a.b/c", "1.0.0+x", ""), fakeregistry.Server("a.b/c", "2.0.0", ""))
	r := open(t, fake)
	for asked, want := range map[string]string{"1.0.0+x": "1.0.0+x", "": "2.0.0", "latest": "2.0.0"} {
		if entry, err := r.Get(t.Context(), "a.b/c", asked); err != nil || entry.Version != want {
			t.Errorf("version %q gives %q, %v", asked, entry.Version, err)
		}
	}
	if asked := strings.Join(fake.Requests(), " "); !strings.Contains(asked, "/v0.1/servers/a.b%2Fc/versions/1.0.0%2Bx?") {
		t.Errorf("asked %s", asked)
	}
	for _, unknown := range [][2]string{{"a.b/c", "3"}, {"a.b/d", ""}, {"..", ""}, {"a.b/c", ".."}} {
		if _, err := r.Get(t.Context(), unknown[0], unknown[1]); !errors.Is(err, registry.ErrNotFound) {
			t.Errorf("%q: %v", unknown, err)
		}
	}
	fake.SetStatus("a.b/c", "deleted")
	if entry, err := r.Get(t.Context(), "a.b/c", "2.0.0"); err != nil || entry.Obstacle().Reason != registry.Deleted {
		t.Errorf("a deleted version gives %+v, %v", entry, err)
	}
	fake.SetFault(answering(fakeregistry.Server("a.b/c", "6.6.6", "")))
	if _, err := r.Get(t.Context(), "a.b/c", "2.0.0"); err == nil {
		t.Error("another version was accepted")
	}
}

func TestAnAnswerIsAtMost2MiB(t *testing.T) {
	const empty = `{"servers":[]}`
	fake := fakeregistry.New()
	for size, fits := range map[int]bool{2 << 20: true, 2<<20 + 1: false} {
		fake.SetFault(answering(empty + strings.Repeat(" ", size-len(empty))))
		if _, err := open(t, fake).List(t.Context(), registry.Query{}); (err == nil) != fits {
			t.Errorf("%d bytes: %v", size, err)
		}
	}
}

func TestAPageOfLargeEntriesIsAskedForInSmallerOnes(t *testing.T) {
	fake := fakeregistry.New()
	for i := range 40 {
		fake.Publish(fakeregistry.Server(fmt.Sprint("a/", i), "1", strings.Repeat("x", 60_000)))
	}
	if page, err := open(t, fake).List(t.Context(), registry.Query{}); err != nil || len(page.Entries) != 25 || page.Next == "" {
		t.Errorf("got %d entries, next %q, %v", len(page.Entries), page.Next, err)
	}
}

func TestOneBadRowDoesNotSpoilAPage(t *testing.T) {
	fake := fakeregistry.New()
	fake.SetFault(answering(`{"servers":[7,{"name":"a","name":"b"},` + fakeregistry.Server("a/b", "1", "") + `],"metadata":{"next_cursor":"n"}}`))
	if page, err := open(t, fake).List(t.Context(), registry.Query{}); err != nil || len(page.Entries) != 1 || page.Next != "n" {
		t.Error(page, err)
	}
}

func TestFailuresNameTheirCauseInBoundedTime(t *testing.T) {
	throttledUntil := func(header string) fakeregistry.Fault {
		return func(w http.ResponseWriter, r *http.Request) bool {
			w.Header().Set("Retry-After", header)
			return fakeregistry.Throttle(w, r)
		}
	}
	for _, tc := range []struct {
		fault          fakeregistry.Fault
		deadline, took time.Duration
		want           string
	}{
		{fakeregistry.Stall, time.Hour, 8 * time.Second, "did not answer in time"},
		{fakeregistry.Fail, time.Hour, 0, "503: The database is away"},
		{fakeregistry.Throttle, time.Hour, 31500 * time.Millisecond, "limiting requests"},
		{fakeregistry.Throttle, 3 * time.Second, 1500 * time.Millisecond, "limiting requests"},
		{throttledUntil("3600"), 2 * time.Hour, 0, "limiting requests"},
		{answering("<html>Sign in</html>"), time.Hour, 0, "did not answer like an MCP Registry"},
		{answering("{}"), time.Hour, 0, "did not answer like an MCP Registry"},
	} {
		synctest.Test(t, func(t *testing.T) {
			fake, start := fakeregistry.New(), time.Now()
			fake.SetFault(tc.fault)
			ctx, cancel := context.WithTimeout(t.Context(), tc.deadline)
			defer cancel()
			_, err := open(t, fake).List(ctx, registry.Query{})
			if text := fmt.Sprint(err); !strings.Contains(text, tc.want) || strings.Contains(text, "canary") || time.Since(start) != tc.took {
				t.Errorf("after %s: %v; want %q after %s", time.Since(start), err, tc.want, tc.took)
			}
		})
	}
}

func TestA429IsWaitedOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fake, start := fakeregistry.New(fakeregistry.Server("a/b", "1", "")), time.Now()
		fake.SetFault(func(w http.ResponseWriter, r *http.Request) bool {
			fake.SetFault(nil)
			w.Header().Set("Retry-After", "7")
			return fakeregistry.Throttle(w, r)
		})
		if page, err := open(t, fake).List(t.Context(), registry.Query{}); err != nil || len(page.Entries) != 1 || time.Since(start) != 7*time.Second {
			t.Error(page, err, time.Since(start))
		}
	})
}
