// Package crontab computes when a cron line is next due.
package crontab

import (
	"errors"
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // Windows and bare containers have no zones of their own

	cron "github.com/netresearch/go-cron"
)

// Next returns the first time after the given one that a five-field cron line names, in that time's
// zone. When daylight saving skips a time, it comes due after the jump. When it repeats a time, that
// comes due once.
func Next(line string, after time.Time) (time.Time, error) {
	if len(strings.Fields(line)) != 5 || strings.ContainsAny(line, "=@") {
		return time.Time{}, errors.New(`a cron line has five fields (minute, hour, day, month, weekday), as in "0 9 * * 1-5"`)
	}
	parser := cron.MustNewParser(cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.DowOrDom) // Either day field may match, as in crontab(5).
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
