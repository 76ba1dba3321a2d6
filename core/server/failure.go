package server

import (
	"time"

	"github.com/toolgate/toolgate/core/problem"
)

// Failure says why a server could not be reached, started or signed in to. It holds no secret.
type Failure struct {
	Time     time.Time        `json:"time"`
	Code     problem.Code     `json:"code"`
	Cause    string           `json:"cause"`
	Remedies []problem.Remedy `json:"remedies,omitempty"`
	// Method is set if the server opened a session, and then refused the credentials for this method or did not list its tools.
	Method string `json:"method,omitzero"`
	// AtStart is set if no session could be opened.
	AtStart bool `json:"at_start,omitzero"`
	// Updated is the [Record.Updated] of the server that failed. The failure says nothing about a later one.
	Updated time.Time `json:"server_updated"`
}

// Problem returns the failure as an error with its remedies.
func (f *Failure) Problem() error {
	return problem.New(f.Code, "it failed at %s and has not worked since: %s", f.Time.UTC().Format("2006-01-02 15:04 MST"), f.Cause).With(f.Remedies...)
}
