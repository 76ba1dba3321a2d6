package server

import (
	"cmp"
	"fmt"
	"strings"
)

// OwnerID names the record that holds the server's credentials: the owner's, if it is borrowed.
func (r Record) OwnerID() ID { return ID{Agent: cmp.Or(r.Owner, r.Agent), Name: r.Name} }

// CheckOwn returns an error for a borrowed server, which only its owner can change.
func (r Record) CheckOwn() error {
	if r.Owner == "" {
		return nil
	}
	return fmt.Errorf("agent %s borrows server %s from %s: to change it for all who share it, use --agent %[3]s; to give %[1]s its own, first run `toolgate unshare %[2]s --agent %[3]s --with %[1]s`",
		r.Agent, r.Name, r.Owner)
}

// StillShared is the error of removing a server that others borrow.
func StillShared(id ID, borrowers []string) error {
	return fmt.Errorf("agent %s shares server %s with %s: first hand it over with `toolgate handover %[2]s --agent %[1]s --to %[4]s`, or take it from them with `toolgate unshare %[2]s --agent %[1]s --all`",
		id.Agent, id.Name, strings.Join(borrowers, ", "), borrowers[0])
}
