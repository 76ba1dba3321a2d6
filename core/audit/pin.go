package audit

// The events of pinning.
const (
	// ToolChanged is a definition that awaits review. Its Verdict is held or
	// usable, and its Detail is the change's id followed by what is special about it.
	ToolChanged Event = "third_party_tool_changed"
	// ToolReviewed has the Verdict accepted or dismissed, and the change's id as Detail.
	ToolReviewed Event = "third_party_tool_reviewed"
	// PinsReset says that a person had a server's pins forgotten.
	PinsReset Event = "third_party_tool_pins_reset"
)
