package runtimes

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate/adapters/internal/files"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/secret"
)

// previousSuffix names the file, beside a login, that holds it as it was before a run renewed it.
const previousSuffix = ".before-toolgate"

// login is a file of the user's that signs a program in to its model.
type login struct {
	own  string
	copy string // below the run's state
	was  []byte
	// document is was, parsed.
	document rawjson.Value
}

// borrowLogin gives the run a copy of a login, if the user has it.
func (s *setup) borrowLogin(own, name string) error {
	if strings.HasSuffix(own, previousSuffix) { // Antigravity's logins are found by listing their folder.
		return nil
	}
	content, err := s.host.readOwn(own)
	if err != nil {
		return fmt.Errorf("read %s: %w", own, err)
	} else if len(content) == 0 {
		return nil
	}
	if document, _ := rawjson.Parse(content); document.IsObject() {
		s.logins = append(s.logins, login{own, name, content, document})
		content = withoutServers(document).Value()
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
		if server.IsSecretName(strings.TrimSpace(name)) {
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
		if text, ok := m.Value.Text(); ok && server.IsSecretName(m.Name()) {
			s.secrets = append(s.secrets, secret.New(text))
		} else if m.Value.IsObject() {
			s.noteSecrets(m.Value)
		}
	}
}

// withoutServers leaves out Claude Code's sign-ins to MCP servers, which it keeps in the same file.
func withoutServers(document rawjson.Value) rawjson.Object {
	return slices.DeleteFunc(document.Object(), func(m rawjson.Member) bool { return strings.HasPrefix(m.Name(), "mcp") })
}

// returnLogins hands back those that the run renewed, since renewing spends the
// user's refresh token. One that the user has replaced meanwhile stays theirs.
func (s *setup) returnLogins() (err error) {
	for _, l := range s.logins {
		if failure := s.returnLogin(l); failure != nil {
			err = errors.Join(err, fmt.Errorf("the login that the run left was not saved as %s, so the runtime may ask you to sign in again: %w", l.own, failure))
		}
	}
	return err
}

func (s *setup) returnLogin(l login) error {
	content, _ := readWithin(s.Paths.State, l.copy)
	left, _ := rawjson.Parse(content)
	var r renewal
	renewed := r.merge(l.document, withoutServers(left).Value())
	switch current, _ := s.host.readOwn(l.own); {
	case !r.changed || !bytes.Equal(current, l.was):
		return nil
	case r.foreign:
		return errors.New("it is another account's")
	}
	previous := l.own + previousSuffix
	_ = os.Remove(previous) // If this fails, so does Create, which follows no link.
	if err := files.Create(previous, l.was); err != nil {
		return err
	}
	return files.Replace(l.own, renewed)
}

// renewal is what became of the tokens in a login.
type renewal struct {
	// changed is set if a token has a new value, and foreign if the run's file names another account.
	changed, foreign bool
}

// merge returns the user's login with the tokens and times of the run's, and
// nothing else of it. Only tokens beside a refresh token can have been renewed.
func (r *renewal) merge(own, left rawjson.Value) rawjson.Value {
	merged := own.Object()
	renewable := slices.ContainsFunc(merged, func(m rawjson.Member) bool { return plainName(m) == "refreshtoken" })
	for _, m := range left.Object() {
		name, was := plainName(m), own.Get(m.Name())
		before, _ := was.Text()
		after, _ := m.Value.Text()
		switch {
		case was.IsObject():
			merged = merged.With(m.Name(), r.merge(was, m.Value))
		case isTime(name, m.Value):
			merged = merged.With(m.Name(), m.Value)
		case before == "" || after == "" || before == after:
		case renewable && slices.Contains([]string{"accesstoken", "refreshtoken", "idtoken", "key"}, name):
			merged, r.changed = merged.With(m.Name(), m.Value), true
			r.foreign = r.foreign || subjectOf(before) != "" && subjectOf(before) != subjectOf(after)
		case strings.HasSuffix(name, "id") || strings.HasSuffix(name, "email"):
			r.foreign = true
		}
	}
	return merged.Value()
}

// plainName is the same for refresh_token and refreshToken.
func plainName(m rawjson.Member) string {
	return strings.ToLower(strings.ReplaceAll(m.Name(), "_", ""))
}

// isTime reports whether a member says when a token was issued or expires.
func isTime(name string, value rawjson.Value) bool {
	text, _ := value.Text()
	_, err := time.Parse(time.RFC3339, text)
	return (err == nil || value.IsNumber()) && (strings.Contains(name, "expir") || name == "lastrefresh" || name == "createtime")
}

// subjectOf returns whose a token says it is, if it is a JWT. Its signature is not checked.
func subjectOf(token string) string {
	parts := strings.Split(token, ".")
	if len(parts) != 3 {
		return ""
	}
	payload, _ := base64.RawURLEncoding.DecodeString(parts[1])
	claims, _ := rawjson.Parse(payload)
	subject, _ := claims.Get("sub").Text()
	return subject
}
