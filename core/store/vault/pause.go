// Package vault keeps which agents are paused. It is in the store, so it holds
// for every process and outlasts them. Gates and launchers enforce it.
package vault

import (
	"errors"
	"fmt"
	"time"
)

// PauseCheckInterval is how long work under way may take to notice a pause or a removal.
const PauseCheckInterval = 200 * time.Millisecond

// ErrPaused is wrapped by the error of whatever a pause has refused.
var ErrPaused = errors.New("paused")

// Pause says who paused an agent, and when.
type Pause struct {
	By    string    `json:"by"`
	Since time.Time `json:"since"`
}

// PausedAgents has a row for each paused agent, under its name.
const PausedAgents Table[Pause] = "paused_agents"

// PausedError tells whoever was refused what can be done about it.
func PausedError(agent string) error {
	return fmt.Errorf("agent %s is %w: only an administrator can end that, with `toolgate agent resume %[1]s`", agent, ErrPaused)
}
