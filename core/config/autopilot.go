package config

// Autopilot is the table [autopilot].
type Autopilot struct {
	// MaxRuns is how many runs of rules and responsibilities go on at once.
	MaxRuns int
	// MaxWaiting bounds the queue of each rule and responsibility.
	MaxWaiting int
	// FiringsPerMinute pause a rule for a minute.
	FiringsPerMinute int
}

func defaultAutopilot() Autopilot {
	return Autopilot{MaxRuns: 4, MaxWaiting: 1000, FiringsPerMinute: 10}
}
