package config

// Store is the table [store].
type Store struct{}

func defaultStore() Store { return Store{} }
