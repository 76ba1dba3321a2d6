package tomlconfig

import "github.com/toolgate/toolgate/core/agent"

const (
	inLimits section = "under [limits]"

	// mostCalls bounds the memory of a limit, which keeps the time of each call.
	mostCalls = 1_000_000
)

var limitsKeys = []string{"calls_per_second", "calls_per_minute", "calls_per_hour"}

func readLimits(table node) agent.Limits {
	calls := func(key string) int { return table.get(key).integer(0, 1, mostCalls) }
	return agent.Limits{PerSecond: calls("calls_per_second"), PerMinute: calls("calls_per_minute"), PerHour: calls("calls_per_hour")}
}
