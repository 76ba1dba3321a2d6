package agent

// Limits is the most calls that an agent may make in any second, minute and
// hour, to all its servers together. Zero means no limit.
type Limits struct {
	PerSecond int `json:"calls_per_second,omitzero"`
	PerMinute int `json:"calls_per_minute,omitzero"`
	PerHour   int `json:"calls_per_hour,omitzero"`
}
