package server

import (
	"path/filepath"
	"time"
)

// Summary is what may be shown of a server: names, never values.
type Summary struct {
	ID
	Status       Status    `json:"status"`
	Auth         Auth      `json:"auth,omitzero"`
	Host         string    `json:"host,omitzero"`
	HeaderNames  []string  `json:"header_names,omitempty"`
	ServerStream bool      `json:"server_stream,omitzero"`
	Program      string    `json:"program,omitzero"`
	EnvNames     []string  `json:"env_names,omitempty"`
	Created      time.Time `json:"created"`
	Updated      time.Time `json:"updated"`
}

// Summary leaves out all that may be secret.
func (r Record) Summary() Summary {
	s := Summary{ID: r.ID, Status: r.Status, Created: r.Created, Updated: r.Updated}
	if remote := r.Remote; remote != nil {
		s.Auth, s.Host, s.ServerStream = remote.Auth, remote.Host(), remote.ServerStream
		for _, header := range remote.Headers {
			s.HeaderNames = append(s.HeaderNames, header.Name)
		}
	}
	if command := r.Command; command != nil {
		s.Program = filepath.Base(command.Program)
		for _, variable := range command.Env {
			s.EnvNames = append(s.EnvNames, variable.Name)
		}
	}
	return s
}
