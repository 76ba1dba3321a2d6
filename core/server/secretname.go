package server

// NamesSecret reports whether a flag, variable or header of this name is likely
// to hold a credential, whether or not anyone declared that.
func NamesSecret(name string) bool { return isSecretName(name) }
