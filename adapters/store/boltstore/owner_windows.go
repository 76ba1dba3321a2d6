package boltstore

// keepOwner has nothing to do where a file takes its folder's permissions.
func keepOwner(_, _ string) error { return nil }
