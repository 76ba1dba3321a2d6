package vault

import (
	"fmt"

	"github.com/toolgate/toolgate/core/server"
)

// Servers holds every agent's servers, each under its [server.ID.Key].
const Servers Table[server.Record] = "servers"

// Server returns a stored server, or an error that says how to get one.
func Server(tx Tx, id server.ID) (server.Record, error) {
	record, found, err := Servers.Get(tx, id.Key())
	if err == nil && !found {
		err = fmt.Errorf("agent %s has no server %s: `toolgate list` shows its servers, and `toolgate add` or `toolgate connect` makes one", id.Agent, id.Name)
	}
	return record, err
}
