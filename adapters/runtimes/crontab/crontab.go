// Package crontab tells when a cron line next comes due.
package crontab

import (
	"errors"
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // Windows and bare containers have no zones of their own

	cron "github.com/netresearch/go-cron"
)

// Next returns the first time after another, and in its zone, that a line of five
// fields names. A time that the clocks skip comes when they jump, and one that
// they repeat comes once.
func Next(line string, after time.Time) (time.Time, error) {
	if len(strings.Fields(line)) != 5 || strings.ContainsAny(line, "=@") {
		return time.Time{}, errors.New(`a cron line has five fields (minute, hour, day, month, weekday), as in "0 9 * * 1-5"`)
	}
	parser := cron.MustNewParser(cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.DowOrDom) // either day field, as in crontab(5)
	schedule, err := parser.Parse("CRON_TZ=" + after.Location().String() + " " + line)
	if err != nil {
		return time.Time{}, fmt.Errorf("the cron line cannot be read: %w", err)
	}
	next := schedule.Next(after)
	for !next.IsZero() && !wallClock(next).After(wallClock(after)) {
		next = schedule.Next(next)
	}
	if next.IsZero() {
		return next, errors.New("the cron line names no day that will come")
	}
	return next, nil
}

func wallClock(t time.Time) time.Time {
	_, offset := t.Zone()
	return t.Add(time.Duration(offset) * time.Second)
}
