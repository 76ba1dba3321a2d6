package config

// Autopilot is the table [autopilot].
type Autopilot struct{}

func defaultAutopilot() Autopilot { return Autopilot{} }
