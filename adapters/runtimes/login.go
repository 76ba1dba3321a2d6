package runtimes

import (
	"bytes"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/toolgate/toolgate/adapters/internal/files"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/secret"
	"github.com/toolgate/toolgate/core/server"
)

// login is a file of the user's that signs a program in to its model.
type login struct {
	own  string
	copy string // below the run's state
	was  []byte
}

// borrowLogin gives the run a copy of a login, if the user has it.
func (s *setup) borrowLogin(own, name string) error {
	content, err := s.host.readOwn(own)
	if err != nil {
		return fmt.Errorf("read %s: %w", own, err)
	} else if len(content) == 0 {
		return nil
	}
	if document, _ := rawjson.Parse(content); document.IsObject() {
		s.logins = append(s.logins, login{own, name, content})
		s.noteSecrets(content)
	} else { // variables, which no program renews
		s.noteVariables(strings.Split(string(content), "\n"))
	}
	return write(s.state(name), content)
}

// noteVariables keeps the keys and proxy passwords of NAME=value lines out of the run's record.
func (s *setup) noteVariables(lines []string) {
	for _, line := range lines {
		name, value, _ := strings.Cut(line, "=")
		value = strings.Trim(value, "\"' \r")
		if server.NamesSecret(strings.TrimSpace(name)) {
			s.secrets = append(s.secrets, secret.New(value))
		} else if address, err := url.Parse(value); err == nil && address.User != nil {
			_, password, _ := strings.Cut(address.User.String(), ":")
			s.secrets = append(s.secrets, secret.New(password))
		}
	}
}

// noteSecrets keeps a JSON document's tokens out of the run's record.
func (s *setup) noteSecrets(document []byte) {
	valid, _ := rawjson.Parse(document)
	for _, m := range valid.Object() {
		if text, ok := m.Value.Text(); ok && server.NamesSecret(m.Name()) {
			s.secrets = append(s.secrets, secret.New(text))
		} else if m.Value.IsObject() {
			s.noteSecrets(m.Value)
		}
	}
}

// returnLogins hands back those that the run renewed, since renewing spends the
// user's refresh token. One that the user has replaced meanwhile stays theirs.
func (s *setup) returnLogins() (err error) {
	for _, l := range s.logins {
		renewed, _ := readWithin(s.Paths.State, l.copy)
		current, _ := s.host.readOwn(l.own)
		if document, _ := rawjson.Parse(renewed); len(document.Object()) == 0 || bytes.Equal(renewed, l.was) || !bytes.Equal(current, l.was) {
			continue
		}
		if failure := files.Replace(l.own, renewed); failure != nil {
			err = errors.Join(err, fmt.Errorf("the runtime's renewed login could not be saved, so sign in to it again: %w", failure))
		}
	}
	return err
}
