package subscription

import (
	"slices"
	"time"
)

// RateWindow counts a subscription's deliveries of the last minute, by the second.
type RateWindow []struct {
	Second int64 `json:"second"`
	Count  int   `json:"count"`
}

// Allow counts a delivery, unless there have been so many in the last minute.
func (a *RateWindow) Allow(now time.Time, perMinute int) bool {
	second, spent := now.Unix(), 0
	var recent RateWindow
	for _, tick := range *a {
		if age := second - tick.Second; -60 < age && age < 60 { // the clocks of replicas differ
			recent, spent = append(recent, tick), spent+tick.Count
		}
	}
	if spent >= perMinute {
		return false
	}
	if len(recent) == 0 || recent[len(recent)-1].Second < second {
		recent = slices.Concat(recent, RateWindow{{Second: second}})
	}
	recent[len(recent)-1].Count++
	*a = recent
	return true
}
