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

// fixture is a finder on a fake registry, under a fake clock.
type fixture struct {
	*testing.T
	*fakeregistry.Registry
	finder *search.Finder
}

func withFixture(t *testing.T, test func(fixture)) {
	synctest.Test(t, func(t *testing.T) {
		fake := fakeregistry.New()
		remote, err := registryhttp.New(fake.Client(), "https://registry.example")
		if err != nil {
			t.Fatal(err)
		}
		test(fixture{t, fake, &search.Finder{Registry: remote, Cache: registrycache.New(t.TempDir(), ""), Now: time.Now}})
	})
}

func (f fixture) add(name, description string) {
	f.Publish(fakeregistry.Server(name, "1.0.0", description))
}

func (f fixture) addMany(n int) {
	for i := range n {
		f.add(fmt.Sprintf("com.example/filler-%03d", i), "")
	}
}

func (f fixture) sync() (state ports.IndexState) {
	f.Helper()
	if err := f.finder.Sync(f.Context(), func(s ports.IndexState) { state = s }); err != nil {
		f.Fatal(err)
	}
	return state
}

func (f fixture) finds(query string, want ...string) search.Result {
	f.Helper()
	result, err := f.finder.Search(f.Context(), query, 10)
	if err != nil {
		f.Fatal(err)
	}
	var got []string
	for _, listing := range result.Listings {
		got = append(got, listing.Name)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		f.Errorf("%s: %s", query, diff)
	}
	return result
}

func (f fixture) wasAsked(times int) {
	f.Helper()
	if requests := f.Requests(); len(requests) != times {
		f.Errorf("the registry was asked %q, want %d requests", requests, times)
	}
}

func TestNamesRankAboveTitlesAboveDescriptions(t *testing.T) {
	withFixture(t, func(f fixture) {
		f.add("com.a/described", "Reads the weather, and issues alerts")
		f.Publish(`{"name":"com.b/titled","version":"1","title":"Weather","remotes":[{"url":"https://h.example"}]}`)
		f.add("com.c/weather-maps", "Données météo 天气预报")
		f.add("com.d/weather-mcp", "")
		f.add("com.weather/mcp", "")
		f.add("io.github.e/github", "")
		f.add("io.github.a/postgresql", "")
		f.sync()
		all := []string{"com.weather/mcp", "com.d/weather-mcp", "com.c/weather-maps", "com.b/titled", "com.a/described"}
		f.finds("weather", all...)
		f.finds(" an MCP server for WEATHER ", all...)
		f.finds("alert weath", "com.a/described")
		f.finds("maps weather", "com.c/weather-maps")
		f.finds("meteo 预报", "com.c/weather-maps")
		f.finds("com.d/weather-mcp", "com.d/weather-mcp")
		f.finds("github", "io.github.e/github", "io.github.a/postgresql")
		f.finds("sql", "io.github.a/postgresql")
		f.finds("lerts")
	})
}

func TestAStalledRegistryCostsThreeSecondsAndTheIndexAnswers(t *testing.T) {
	withFixture(t, func(f fixture) {
		f.add("com.example/sky", "Forecasts")
		f.SetFault(fakeregistry.Stall)
		if _, err := f.finder.Search(f.Context(), "forecast", 10); err == nil {
			f.Error("a stall with no index passed for an empty list")
		}
		f.SetFault(nil)
		synced := f.sync().Synced
		time.Sleep(time.Hour)
		f.SetFault(fakeregistry.Stall)
		start := time.Now()
		result := f.finds("forecast", "com.example/sky")
		if took := time.Since(start); took != 3*time.Second || result.Failure == nil || result.SyncDue || !result.Index.Synced.Equal(synced) {
			f.Errorf("took %s for %+v", took, result)
		}
	})
}

func TestWithoutAnIndexASlowRegistryIsWaitedFor(t *testing.T) {
	withFixture(t, func(f fixture) {
		f.add("com.example/sky", "Forecasts")
		f.SetFault(func(http.ResponseWriter, *http.Request) bool {
			time.Sleep(8*time.Second - time.Millisecond)
			return false
		})
		if result := f.finds("sky", "com.example/sky"); result.Failure != nil {
			f.Error(result.Failure)
		}
	})
}

func TestEachServerIsListedOnceAtItsLatestVersion(t *testing.T) {
	withFixture(t, func(f fixture) {
		for _, version := range []string{"1.0.0", "9.0.0", "10.0.0"} {
			f.Publish(fakeregistry.Server("com.example/sky", version, "Forecasts"))
		}
		f.SetFault(fakeregistry.ListAllVersions)
		live := f.finds("sky", "com.example/sky")
		if asked := f.Requests()[0]; !strings.Contains(asked, "version=latest") {
			f.Errorf("asked %s", asked)
		}
		f.sync()
		if indexed := f.finds("forecasts", "com.example/sky"); live.Listings[0].Version != "10.0.0" || indexed.Listings[0].Version != "10.0.0" {
			f.Errorf("got %+v and %+v", live, indexed)
		}
	})
}

func TestAnAnswerIsReusedForTenMinutes(t *testing.T) {
	withFixture(t, func(f fixture) {
		f.add("com.example/sky", "")
		f.finds("sky", "com.example/sky")
		time.Sleep(10*time.Minute - time.Second)
		f.finds("SKY", "com.example/sky")
		f.wasAsked(1)
		time.Sleep(time.Second)
		f.finds("sky", "com.example/sky")
		f.wasAsked(1)
	})
}

func TestTheBestMatchMayBeOnALaterPage(t *testing.T) {
	withFixture(t, func(f fixture) {
		f.addMany(200)
		f.add("org.last/filler", "")
		result, err := f.finder.Search(f.Context(), "filler", 1)
		if err != nil || len(result.Listings) != 1 || result.Listings[0].Name != "org.last/filler" || !result.More {
			f.Error(result, err)
		}
	})
}

func TestAWordTooShortForTheRegistryIsFoundInTheIndex(t *testing.T) {
	withFixture(t, func(f fixture) {
		f.add("com.example/s3", "")
		if !f.finds("s3").SyncDue {
			f.Error("a refusal was taken for an outage")
		}
		f.sync()
		f.finds("s3", "com.example/s3")
	})
}

func TestASyncFetchesOnlyChangesAndDropsWhatIsDeleted(t *testing.T) {
	withFixture(t, func(f fixture) {
		f.addMany(250)
		f.add("com.example/gone", "Forecasts")
		f.add("com.example/old", "Forecasts")
		time.Sleep(time.Hour)
		f.sync()
		if f.finds("gone", "com.example/gone").SyncDue {
			f.Error("a fresh index is due")
		}
		f.SetStatus("com.example/gone", "deleted")
		f.SetStatus("com.example/old", "deprecated")
		f.add("com.example/recent", "Forecasts")
		f.Requests()
		if state := f.sync(); state.Servers != 252 {
			f.Errorf("the index has %d servers", state.Servers)
		}
		f.wasAsked(1)
		f.finds("forecasts", "com.example/recent", "com.example/old")
		if asked := f.finds("gone", "com.example/gone"); asked.Listings[0].Installable {
			f.Error("a cached answer outlived a deletion")
		}
	})
}

func TestADeletedLatestVersionIsReplacedByTheOlderOne(t *testing.T) {
	withFixture(t, func(f fixture) {
		for _, version := range []string{"1.0.0", "2.0.0", "3.0.0"} {
			f.Publish(fakeregistry.Server("com.example/sky", version, "Forecasts"))
			time.Sleep(time.Hour)
			f.add("com.example/filler-"+version, "")
		}
		offers := func(query, want string) {
			f.Helper()
			if got := f.finds(query, "com.example/sky").Listings[0].Version; got != want {
				f.Errorf("a search for %s offers %s, want %s", query, got, want)
			}
		}
		f.sync()
		f.Delete("com.example/sky", "3.0.0", "malware")
		time.Sleep(time.Minute)
		offers("sky", "2.0.0") // This comes from the registry, before any sync.

		time.Sleep(time.Minute)
		f.Delete("com.example/sky", "2.0.0", "malware")
		f.sync()
		offers("forecasts", "1.0.0") // This comes from the index alone.
		offers("sky", "1.0.0")       // The cached search does not hide the change.
	})
}

func TestASyncResumesAndMissesNothingThatChangedMeanwhile(t *testing.T) {
	withFixture(t, func(f fixture) {
		f.addMany(250)
		time.Sleep(time.Hour)
		ctx, stop := context.WithCancel(f.Context())
		if err := f.finder.Sync(ctx, func(ports.IndexState) { stop() }); err == nil {
			f.Fatal("the sync was not cut short")
		}
		time.Sleep(time.Hour)
		f.add("app.behind/cursor", "Forecasts")
		time.Sleep(time.Hour)
		f.add("org.ahead/cursor", "Forecasts")
		f.Requests()
		if state := f.sync(); state.Servers != 252 || !state.Synced.Equal(time.Now()) {
			f.Errorf("the index is %+v", state)
		}
		f.wasAsked(3) // Two pages were left, and a third has the changes.
		f.finds("forecasts", "app.behind/cursor", "org.ahead/cursor")
	})
}

func TestAForgottenCursorStartsThePassAgain(t *testing.T) {
	withFixture(t, func(f fixture) {
		f.addMany(150)
		f.SetFault(func(rw http.ResponseWriter, r *http.Request) bool {
			if r.URL.Query().Has("cursor") {
				return fakeregistry.Fail(rw, r)
			}
			fmt.Fprint(rw, `{"servers":[],"metadata":{"nextCursor":"of-an-older-kind"}}`)
			return true
		})
		if err := f.finder.Sync(f.Context(), func(ports.IndexState) {}); err == nil {
			f.Fatal("the failure was not reported")
		}
		f.SetFault(nil)
		if state := f.sync(); state.Servers != 150 {
			f.Errorf("the index is %+v", state)
		}
	})
}

func TestASyncStopsIfPagesRepeat(t *testing.T) {
	withFixture(t, func(f fixture) {
		f.SetFault(func(rw http.ResponseWriter, r *http.Request) bool {
			fmt.Fprintf(rw, `{"servers":[],"metadata":{"nextCursor":"%t"}}`, r.URL.Query().Get("cursor") != "true")
			return true
		})
		f.finds("anything")
		if err := f.finder.Sync(f.Context(), func(ports.IndexState) {}); err == nil || !strings.Contains(err.Error(), "circle") {
			f.Error(err)
		}
	})
}

func TestASearchIsAtMost200Bytes(t *testing.T) {
	withFixture(t, func(f fixture) {
		f.finds(strings.Repeat("a", 200))
		for _, query := range []string{strings.Repeat("a", 201), "?!"} {
			if _, err := f.finder.Search(f.Context(), query, 1); err == nil {
				f.Errorf("%q was accepted", query)
			}
		}
	})
}

func TestTheRegistryIsAskedFor3WordsAnd500Names(t *testing.T) {
	withFixture(t, func(f fixture) {
		f.addMany(700)
		if _, err := f.finder.Search(f.Context(), "filler second thirdly four", 1); err != nil {
			f.Fatal(err)
		}
		asked := strings.Join(f.Requests(), "\n")
		for word, pages := range map[string]int{"filler": 5, "second": 1, "thirdly": 1, "four": 0} {
			if got := strings.Count(asked, "search="+word); got != pages {
				f.Errorf("%d pages of 100 were asked for %s, want %d", got, word, pages)
			}
		}
	})
}
