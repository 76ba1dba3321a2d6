package server

import "github.com/toolgate/toolgate/core/secret"

// Header is an extra header that goes with every MCP request to a remote server.
type Header struct {
	Name  string      `json:"name"`
	Value secret.Text `json:"value"`
}
