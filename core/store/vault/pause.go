// Package vault keeps which agents are paused. It is in the store, so it holds
// for every process and outlasts them. Gates and launchers enforce it.
package vault

import "time"

// Pause says who paused an agent, and when.
type Pause struct {
	By    string    `json:"by"`
	Since time.Time `json:"since"`
}

// PausedAgents has a row for each paused agent, under its name.
var PausedAgents = Declare[Pause]("paused_agents", AgentInKey, KeepUnlessLost)
