package search_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/adapters/registry/registrycache"
	"github.com/toolgate/toolgate/adapters/registry/registryhttp"
	"github.com/toolgate/toolgate/core/registry/search"
	"github.com/toolgate/toolgate/fixtures/fakes/fakeregistry"
	"github.com/toolgate/toolgate/ports"
)

// world is a finder on a fake registry, in a bubble of fake time.
type world struct {
	*testing.T
	*fakeregistry.Registry
	finder *search.Finder
}

func inWorld(t *testing.T, test func(world)) {
	synctest.Test(t, func(t *testing.T) {
		fake := fakeregistry.New()
		remote, err := registryhttp.New(fake.Client(), "https://registry.example")
		if err != nil {
			t.Fatal(err)
		}
		test(world{t, fake, &search.Finder{Registry: remote, Cache: registrycache.New(t.TempDir(), ""), Now: time.Now}})
	})
}

func (w world) add(name, description string) {
	w.Publish(fakeregistry.Server(name, "1.0.0", description))
}

func (w world) addMany(n int) {
	for i := range n {
		w.add(fmt.Sprintf("com.example/filler-%03d", i), "")
	}
}

func (w world) sync() (state ports.IndexState) {
	w.Helper()
	if err := w.finder.Sync(w.Context(), func(s ports.IndexState) { state = s }); err != nil {
		w.Fatal(err)
	}
	return state
}

func (w world) finds(query string, want ...string) search.Result {
	w.Helper()
	result, err := w.finder.Search(w.Context(), query, 10)
	if err != nil {
		w.Fatal(err)
	}
	var got []string
	for _, listing := range result.Listings {
		got = append(got, listing.Name)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		w.Errorf("%s: %s", query, diff)
	}
	return result
}

func (w world) wasAsked(times int) {
	w.Helper()
	if requests := w.Requests(); len(requests) != times {
		w.Errorf("the registry was asked %q, want %d requests", requests, times)
	}
}

func TestNamesRankAboveTitlesAboveDescriptions(t *testing.T) {
	inWorld(t, func(w world) {
		w.add("com.a/described", "Reads the weather, and issues alerts")
		w.Publish(`{"name":"com.b/titled","version":"1","title":"Weather","remotes":[{"url":"https://h.example"}]}`)
		w.add("com.c/weather-maps", "Données météo 天气预报")
		w.add("com.d/weather-mcp", "")
		w.add("com.weather/mcp", "")
		w.add("io.github.e/github", "")
		w.add("io.github.a/postgresql", "")
		w.sync()
		all := []string{"com.weather/mcp", "com.d/weather-mcp", "com.c/weather-maps", "com.b/titled", "com.a/described"}
		w.finds("weather", all...)
		w.finds(" an MCP server for WEATHER ", all...)
		w.finds("alert weath", "com.a/described")
		w.finds("maps weather", "com.c/weather-maps")
		w.finds("meteo 预报", "com.c/weather-maps")
		w.finds("com.d/weather-mcp", "com.d/weather-mcp")
		w.finds("github", "io.github.e/github", "io.github.a/postgresql")
		w.finds("sql", "io.github.a/postgresql")
		w.finds("lerts")
	})
}

func TestF7AStalledRegistryCostsThreeSecondsAndTheIndexAnswers(t *testing.T) {
	inWorld(t, func(w world) {
		w.add("com.example/sky", "Forecasts")
		w.Break(fakeregistry.Stall)
		if _, err := w.finder.Search(w.Context(), "forecast", 10); err == nil {
			w.Error("a stall with no index passed for an empty list")
		}
		w.Break(nil)
		synced := w.sync().Synced
		time.Sleep(time.Hour)
		w.Break(fakeregistry.Stall)
		start := time.Now()
		result := w.finds("forecast", "com.example/sky")
		if took := time.Since(start); took != 3*time.Second || result.Failure == nil || result.SyncDue || !result.Index.Synced.Equal(synced) {
			w.Errorf("took %s for %+v", took, result)
		}
	})
}

func TestWithoutAnIndexASlowRegistryIsWaitedFor(t *testing.T) {
	inWorld(t, func(w world) {
		w.add("com.example/sky", "Forecasts")
		w.Break(func(http.ResponseWriter, *http.Request) bool {
			time.Sleep(8*time.Second - time.Millisecond)
			return false
		})
		if result := w.finds("sky", "com.example/sky"); result.Failure != nil {
			w.Error(result.Failure)
		}
	})
}

func TestF7EachServerIsListedOnceAtItsLatestVersion(t *testing.T) {
	inWorld(t, func(w world) {
		for _, version := range []string{"1.0.0", "9.0.0", "10.0.0"} {
			w.Publish(fakeregistry.Server("com.example/sky", version, "Forecasts"))
		}
		w.Break(fakeregistry.Repeat)
		live := w.finds("sky", "com.example/sky")
		if asked := w.Requests()[0]; !strings.Contains(asked, "version=latest") {
			w.Errorf("asked %s", asked)
		}
		w.sync()
		if indexed := w.finds("forecasts", "com.example/sky"); live.Listings[0].Version != "10.0.0" || indexed.Listings[0].Version != "10.0.0" {
			w.Errorf("got %+v and %+v", live, indexed)
		}
	})
}

func TestAnAnswerIsReusedForTenMinutes(t *testing.T) {
	inWorld(t, func(w world) {
		w.add("com.example/sky", "")
		w.finds("sky", "com.example/sky")
		time.Sleep(10*time.Minute - time.Second)
		w.finds("SKY", "com.example/sky")
		w.wasAsked(1)
		time.Sleep(time.Second)
		w.finds("sky", "com.example/sky")
		w.wasAsked(1)
	})
}

func TestTheBestMatchMayBeOnALaterPage(t *testing.T) {
	inWorld(t, func(w world) {
		w.addMany(200)
		w.add("org.last/filler", "")
		result, err := w.finder.Search(w.Context(), "filler", 1)
		if err != nil || len(result.Listings) != 1 || result.Listings[0].Name != "org.last/filler" || !result.More {
			w.Error(result, err)
		}
	})
}

func TestAWordTooShortForTheRegistryIsFoundInTheIndex(t *testing.T) {
	inWorld(t, func(w world) {
		w.add("com.example/s3", "")
		if !w.finds("s3").SyncDue {
			w.Error("a refusal was taken for an outage")
		}
		w.sync()
		w.finds("s3", "com.example/s3")
	})
}

func TestASyncFetchesOnlyChangesAndDropsWhatIsDeleted(t *testing.T) {
	inWorld(t, func(w world) {
		w.addMany(250)
		w.add("com.example/gone", "Forecasts")
		w.add("com.example/old", "Forecasts")
		time.Sleep(time.Hour)
		w.sync()
		if w.finds("gone", "com.example/gone").SyncDue {
			w.Error("a fresh index is due")
		}
		w.SetStatus("com.example/gone", "deleted")
		w.SetStatus("com.example/old", "deprecated")
		w.add("com.example/recent", "Forecasts")
		w.Requests()
		if state := w.sync(); state.Servers != 252 {
			w.Errorf("the index has %d servers", state.Servers)
		}
		w.wasAsked(1)
		w.finds("forecasts", "com.example/recent", "com.example/old")
		if asked := w.finds("gone", "com.example/gone"); asked.Listings[0].Installable {
			w.Error("a cached answer outlived a deletion")
		}
	})
}

func TestADeletedLatestVersionGivesWayToTheOlderOne(t *testing.T) {
	inWorld(t, func(w world) {
		for _, version := range []string{"1.0.0", "2.0.0", "3.0.0"} {
			w.Publish(fakeregistry.Server("com.example/sky", version, "Forecasts"))
			time.Sleep(time.Hour)
			w.add("com.example/filler-"+version, "")
		}
		offers := func(query, want string) {
			w.Helper()
			if got := w.finds(query, "com.example/sky").Listings[0].Version; got != want {
				w.Errorf("a search for %s offers %s, want %s", query, got, want)
			}
		}
		w.sync()
		w.Delete("com.example/sky", "3.0.0", "malware")
		time.Sleep(time.Minute)
		offers("sky", "2.0.0") // by the registry's answer, before any sync

		time.Sleep(time.Minute)
		w.Delete("com.example/sky", "2.0.0", "malware")
		w.sync()
		offers("forecasts", "1.0.0") // by the index alone
		offers("sky", "1.0.0")       // in spite of the remembered answer
	})
}

func TestASyncResumesAndMissesNothingThatChangedMeanwhile(t *testing.T) {
	inWorld(t, func(w world) {
		w.addMany(250)
		time.Sleep(time.Hour)
		ctx, stop := context.WithCancel(w.Context())
		if err := w.finder.Sync(ctx, func(ports.IndexState) { stop() }); err == nil {
			w.Fatal("the sync was not cut short")
		}
		time.Sleep(time.Hour)
		w.add("app.behind/cursor", "Forecasts")
		time.Sleep(time.Hour)
		w.add("org.ahead/cursor", "Forecasts")
		w.Requests()
		if state := w.sync(); state.Servers != 252 || !state.Synced.Equal(time.Now()) {
			w.Errorf("the index is %+v", state)
		}
		w.wasAsked(3) // two pages were left, and one has the changes
		w.finds("forecasts", "app.behind/cursor", "org.ahead/cursor")
	})
}

func TestAForgottenCursorStartsThePassAgain(t *testing.T) {
	inWorld(t, func(w world) {
		w.addMany(150)
		w.Break(func(rw http.ResponseWriter, r *http.Request) bool {
			if r.URL.Query().Has("cursor") {
				return fakeregistry.Fail(rw, r)
			}
			fmt.Fprint(rw, `{"servers":[],"metadata":{"nextCursor":"of-an-older-kind"}}`)
			return true
		})
		if err := w.finder.Sync(w.Context(), func(ports.IndexState) {}); err == nil {
			w.Fatal("the failure was not reported")
		}
		w.Break(nil)
		if state := w.sync(); state.Servers != 150 {
			w.Errorf("the index is %+v", state)
		}
	})
}

func TestPagesThatGoRoundEnd(t *testing.T) {
	inWorld(t, func(w world) {
		w.Break(func(rw http.ResponseWriter, r *http.Request) bool {
			fmt.Fprintf(rw, `{"servers":[],"metadata":{"nextCursor":"%t"}}`, r.URL.Query().Get("cursor") != "true")
			return true
		})
		w.finds("anything")
		if err := w.finder.Sync(w.Context(), func(ports.IndexState) {}); err == nil || !strings.Contains(err.Error(), "circle") {
			w.Error(err)
		}
	})
}

func TestASearchIsAtMost200Bytes(t *testing.T) {
	inWorld(t, func(w world) {
		w.finds(strings.Repeat("a", 200))
		for _, query := range []string{strings.Repeat("a", 201), "?!"} {
			if _, err := w.finder.Search(w.Context(), query, 1); err == nil {
				w.Errorf("%q was accepted", query)
			}
		}
	})
}
