package crontab_test

import (
	"testing"
	"time"

	"github.com/toolgate/toolgate/adapters/runtimes/crontab"
)

func TestNextFollowsTheZoneAndRefusesBadLines(t *testing.T) {
	berlin, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct{ line, after, want string }{
		"in the zone":             {"0 9 * * *", "2027-01-01T07:59:59Z", "2027-01-01T09:00:00+01:00"},
		"never the same moment":   {"0 9 * * *", "2027-01-01T08:00:00Z", "2027-01-02T09:00:00+01:00"},
		"past a weekend":          {" 0  9 * * MON-FRI ", "2027-01-01T12:00:00Z", "2027-01-04T09:00:00+01:00"},
		"a skipped time comes":    {"30 2 * * *", "2027-03-27T12:00:00Z", "2027-03-28T03:30:00+02:00"},
		"a repeated time, once":   {"30 2 * * *", "2027-10-31T00:30:01Z", "2027-11-01T02:30:00+01:00"},
		"a day or else a weekday": {"0 9 15 * 1", "2027-01-01T12:00:00Z", "2027-01-04T09:00:00+01:00"},
		"Sunday as 7":             {"0 9 * * 7", "2027-01-01T12:00:00Z", "2027-01-03T09:00:00+01:00"},
		"a day that never comes":  {"0 0 30 2 *", "2027-01-01T00:00:00Z", ""},
		"four fields":             {"0 9 * *", "2027-01-01T00:00:00Z", ""},
		"a zone of its own":       {"TZ=UTC 0 9 * *", "2027-01-01T00:00:00Z", ""},
		"minute 60":               {"60 9 * * *", "2027-01-01T00:00:00Z", ""},
	} {
		after, _ := time.Parse(time.RFC3339, c.after)
		next, err := crontab.Next(c.line, after.In(berlin))
		if got := next.Format(time.RFC3339); (err != nil) != (c.want == "") || err == nil && got != c.want {
			t.Errorf("%s: %s, %v; want %q", name, got, err, c.want)
		}
	}
}
