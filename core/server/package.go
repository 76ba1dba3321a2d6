package server

// Package names the installed copy of an npm or Python package.
type Package struct {
	Name    string `json:"name"`
	Version string `json:"version"`
}
