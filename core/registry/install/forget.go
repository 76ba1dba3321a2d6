package install

import (
	"errors"

	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/vault"
)

// Forget drops what the store holds of a server that is gone, or of an agent if
// id.Name is empty, so that a later namesake inherits nothing.
func Forget(tx vault.Tx, id server.ID) error {
	if id.Name != "" {
		return forget(tx, id)
	}
	return errors.Join(dropAgent(tx, id.Agent), vault.PausedAgents.Delete(tx, id.Agent))
}
