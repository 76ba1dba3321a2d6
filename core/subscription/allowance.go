package subscription

import (
	"slices"
	"time"
)

// Allowance counts a subscription's deliveries of the last minute, by the second.
type Allowance []struct {
	Second int64 `json:"second"`
	Count  int   `json:"count"`
}

// Spend counts a delivery, unless there have been so many in the last minute.
func (a *Allowance) Spend(now time.Time, perMinute int) bool {
	second, spent := now.Unix(), 0
	var recent Allowance
	for _, tick := range *a {
		if age := second - tick.Second; -60 < age && age < 60 { // the clocks of replicas differ
			recent, spent = append(recent, tick), spent+tick.Count
		}
	}
	if spent >= perMinute {
		return false
	}
	if len(recent) == 0 || recent[len(recent)-1].Second < second {
		recent = slices.Concat(recent, Allowance{{Second: second}})
	}
	recent[len(recent)-1].Count++
	*a = recent
	return true
}
