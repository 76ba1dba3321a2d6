package home

import (
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/server/sandbox"
)

// liveValues gives the values of servers' live variables in this process.
type liveValues struct {
	// carried holds what the client has handed on, by the carriers' names in upper case, as Windows may give them.
	carried map[string]string
	// inGateway is set once the process serves others, whose environment its own is not.
	inGateway atomic.Bool
}

// takeLiveValues moves what a client has handed on for its server out of the environment, so that
// it applies neither to Toolgate nor to the other programs that Toolgate starts.
func takeLiveValues() *liveValues {
	values := &liveValues{carried: map[string]string{}}
	take := func(name, carrier string) {
		if value, set := os.LookupEnv(name); set {
			values.carried[strings.ToUpper(carrier)] = value
			_ = os.Unsetenv(name) // It fails only for a name that could not have been set.
		}
	}
	for name := range strings.FieldsFuncSeq(os.Getenv(server.PassedList), func(r rune) bool { return r == ',' }) {
		carrier := server.LiveVariable{Name: name}.Carrier()
		values.carried[strings.ToUpper(carrier)] = server.Omitted
		take(name, carrier)
	}
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, server.CarrierPrefix) {
			take(name, name)
		}
	}
	return values
}

func (l *liveValues) environment() server.Environment {
	if l.inGateway.Load() {
		return nil
	}
	return func(v server.LiveVariable) (string, bool) {
		if value, set := l.carried[strings.ToUpper(v.Carrier())]; set || v.ClientOnly {
			return value, set
		}
		return os.LookupEnv(v.Name)
	}
}

// trialFolder returns what stands in for a client's project when a server is tried: the present folder,
// unless that would give the server the user's whole home.
func trialFolder(userHome string) string {
	if dir, err := os.Getwd(); err == nil && !sandbox.Contains(filepath.ToSlash(dir), filepath.ToSlash(userHome)) {
		return dir
	}
	return os.TempDir()
}
