package audit

// The events of rules and responsibilities. Detail starts with the kind and the name, as in "rule:triage".
const (
	AutopilotAdded    Event = "autopilot_added"
	AutopilotReplaced Event = "autopilot_replaced"
	AutopilotRemoved  Event = "autopilot_removed"
	AutopilotPaused   Event = "autopilot_paused"
	AutopilotResumed  Event = "autopilot_resumed"
	AutopilotFired    Event = "autopilot_fired"
	// AutopilotHeld means that the breaker, the budget or failures keep further work waiting.
	AutopilotHeld        Event = "autopilot_held"
	AutopilotInterrupted Event = "autopilot_interrupted"
)
