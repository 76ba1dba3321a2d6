package config

import "github.com/toolgate/toolgate/core/secret"

// Store is the table [store].
type Store struct {
	// URL names the PostgreSQL database that replicas share. Without it, the home's own files hold everything.
	URL secret.Text
}

func defaultStore() Store { return Store{} }
