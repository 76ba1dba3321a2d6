package agent

// Limits is the most calls that an agent may make in any second, minute and
// hour, to all its servers together. Zero means no limit.
type Limits struct{ PerSecond, PerMinute, PerHour int }
