package home_test

import (
	"html"
	"net/http"
	"regexp"
	"slices"
	"testing"
)

func TestAResponsibilitysEditFormComesBackAsItWasTyped(t *testing.T) {
	t.Parallel()
	withSite(t, func(s *site) {
		const path, when = "/autopilot/responsibilities/add", `[{ field = "name", op = "eq", value = "push" }]`
		for name, fields := range map[string][]string{
			"daily":  {"at", "9:30", "zone", "Asia/Tokyo", "until", "2999-01-31"},
			"weekly": {"every", "7d", "until", "2999-01-31T17:00:00Z"},
			"cron":   {"cron", "0 9 * * *", "min_interval", "90m"},
		} {
			s.post(http.StatusSeeOther, path, append(fields, "name", name, "agent_id", "nova", "objective", "Look.", "on_events", "on", "when", when)...)
			page, typed := s.get(path+"?replace="+name), map[string]string{"zone": "UTC"}
			for pair := range slices.Chunk(fields, 2) {
				typed[pair[0]] = pair[1]
			}
			for _, field := range []string{"every", "at", "cron", "zone", "min_interval", "until"} {
				if got := regexp.MustCompile(`name="` + field + `"[^>]* value="([^"]*)"`).FindStringSubmatch(page)[1]; got != typed[field] {
					t.Errorf("%s: %s is %q, want %q", name, field, got, typed[field])
				}
			}
			wantText(t, html.UnescapeString(page), true, ">"+when+"</textarea>")
		}
		s.post(http.StatusSeeOther, "/autopilot/responsibilities/pause", "name", "daily")
		wantText(t, s.get("/autopilot/responsibilities"), true, "daily at 9:30 Asia/Tokyo", "None until it is resumed", `<a href="/events">Open Events</a>`)
	})
}

func TestARuleWithNobodyToNotifySaysSoAndLinksToTheRemedy(t *testing.T) {
	t.Parallel()
	withSite(t, func(s *site) {
		const when = `{ field = "name", op = "eq", value = "push" }`
		s.post(http.StatusSeeOther, "/autopilot/add", "name", "tell", "agent_id", "nova", "action", "notify", "when", when)
		for _, path := range []string{"/autopilot", "/"} {
			wantText(t, s.get(path), true, "cannot work", "otices go nowhere", `href="/approvals/webhook">Open Notifications`)
		}
		wantText(t, html.UnescapeString(s.get("/autopilot/add?replace=tell")), true, ">"+when+"</textarea>")
	})
}

func TestARunsPageHasNoCodes(t *testing.T) {
	t.Parallel()
	withSite(t, func(s *site) {
		wantText(t, s.get("/runs/"+s.run), true, "The run was refused: ")
		wantText(t, s.post(refused, "/runs/"+s.run, "form", "stop"), true, "has ended already")
	})
}

func TestAnEditFormDoesNotBringBackWhatWasRemovedMeanwhile(t *testing.T) {
	t.Parallel()
	withSettings(t, func(s *site) {
		for path, name := range map[string]string{"/autopilot": "triage", "/autopilot/responsibilities": "builds"} {
			form := s.formOn(s.get(path+"/add?replace="+name), path+"/add", "")
			s.post(saved, path+"/remove", "name", name)
			form.send(refused, "agent_id", "nova", "action", "notify", "objective", "Watch.", "every", "2h")
			wantText(t, s.get(path), false, name)
		}
	})
}
