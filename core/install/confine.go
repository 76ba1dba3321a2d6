package install

import (
	"context"
	"errors"
	"fmt"

	"github.com/toolgate/toolgate/core/audit"
	"github.com/toolgate/toolgate/core/confine"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/vault"
)

// Confine replaces a local server's limits and leaves all else as it was
// installed. Nothing is stored unless probe accepts the server under them.
func (ro *Roster) Confine(ctx context.Context, id server.ID, limits server.Limits, probe func(server.Record) error) error {
	var record server.Record
	err := ro.Vault.View(ctx, func(tx vault.Tx) (err error) {
		record, err = vault.Server(tx, id)
		return errors.Join(err, record.CheckOwn())
	})
	if err != nil {
		return err
	}
	if record.Command == nil {
		return fmt.Errorf("%s is a remote server, and only a local one can be confined", id.Name)
	}
	read := record.Updated
	record.Command.Limits, record.Updated = limits, ro.Now()
	if _, err := confine.InContainer(record.Command); err != nil {
		return err
	}
	if err := probe(record); err != nil {
		return err
	}
	return ro.save(ctx, &record, nil, auditOf(audit.ServerConfined, record, ""), func(tx vault.Tx) error {
		stored, err := vault.Server(tx, id)
		if err == nil && !stored.Updated.Equal(read) {
			err = fmt.Errorf("server %s was changed meanwhile: run this again", id.Name)
		}
		return err
	})
}
