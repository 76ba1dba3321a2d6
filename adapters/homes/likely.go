package homes

import "github.com/toolgate/toolgate/core/server"

// Likely returns the existing paths in the user's home that a server probably needs.
func (h Homes) Likely(record server.Record) []string { return nil }
