package audit

// The events of launched runs. Detail starts with the run's id.
const (
	RunStarted Event = "agent_run_started"
	RunEnded   Event = "agent_run_ended"
	// RemoteEntryDropped and EntryDropped leave out an entry of a workspace's .mcp.json.
	RemoteEntryDropped Event = "third_party_remote_entry_dropped"
	EntryDropped       Event = "third_party_entry_dropped"
	ModelKeySet        Event = "model_key_set"
	ModelKeyRemoved    Event = "model_key_removed"
)

// The reasons for which a run is refused before anything starts.
const (
	ExploreLaneUnsupported Event = "explore_lane_unsupported"
	GateConfigUnavailable  Event = "third_party_gate_config_unavailable"
	IsolationUnavailable   Event = "isolation_unavailable"
	RuntimeUnavailable     Event = "runtime_unavailable"
)
