package config

// Events is the table [mcp_events].
type Events struct{}

func defaultEvents() Events { return Events{} }
