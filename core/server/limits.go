package server

// Limits narrow a local server's isolation. A server that has any never starts without it.
type Limits struct {
	NoNetwork bool `json:"no_network,omitzero"`
	// Folders and ReadFolders are absolute. If there are any, the server sees
	// only these and the system's own, and writes only to Folders.
	Folders     []string `json:"folders,omitempty"`
	ReadFolders []string `json:"read_folders,omitempty"`
}

// IsZero reports whether nothing is limited.
func (l Limits) IsZero() bool { return !l.NoNetwork && len(l.Folders)+len(l.ReadFolders) == 0 }
