package ports

import (
	"fmt"
	"time"

	"github.com/toolgate/toolgate/core/server"
)

// Process is a running program and everything that it starts. Its methods may
// be called from several goroutines. Whoever starts one must call End, once.
type Process interface {
	// Wait returns when the program itself has ended.
	Wait() Exit
	// End sends SIGTERM to whatever still runs and SIGKILL after grace, and
	// returns when nothing is left and all output is written.
	End(grace time.Duration)
}

// Exit is how a program ended.
type Exit struct {
	// Code is 128 and the signal's number if a signal ended it, as in a shell.
	Code int
	// Signal describes that signal.
	Signal string
}

func (e Exit) String() string {
	if e.Signal != "" {
		return "ended (signal: " + e.Signal + ")"
	}
	return fmt.Sprintf("exited with code %d", e.Code)
}

// StderrLogs keeps the last of what each local server printed, without its secrets.
type StderrLogs interface {
	Read(server.ID) (string, error)
	// Remove drops a server's, or all of an agent's if the ID has no Name.
	Remove(server.ID) error
}
