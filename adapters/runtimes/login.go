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

// previousSuffix is added to a login file's name for the backup that is made before a renewal replaces
// it.
const previousSuffix = ".before-toolgate"

// login is a file of the user's with which a program signs in to its model's provider.
type login struct {
	userFile string
	runFile  string // relative to the run's state folder
	original []byte
	// document is the parsed original.
	document rawjson.Value
}

// copyLogin gives the run a copy of the user's login file, if it exists.
func (inv *invocation) copyLogin(user, name string) error {
	if strings.HasSuffix(user, previousSuffix) { // Antigravity's logins are found by listing their folder.
		return nil
	}
	content, err := inv.host.readUserFile(user)
	if err != nil {
		return fmt.Errorf("read %s: %w", user, err)
	} else if len(content) == 0 {
		return nil
	}
	if document, _ := rawjson.Parse(content); document.IsObject() {
		inv.logins = append(inv.logins, login{user, name, content, document})
		content = withoutServerLogins(document).Value()
		inv.collectSecrets(content)
	} else { // This is a file of variables, which no program renews.
		inv.collectSecretVariables(strings.Split(string(content), "\n"))
	}
	return writeFile(inv.statePath(name), content)
}

// collectSecretVariables finds the keys and proxy passwords in NAME=value lines, so that they are
// redacted from the run's record.
func (inv *invocation) collectSecretVariables(lines []string) {
	for _, line := range lines {
		name, value, _ := strings.Cut(line, "=")
		value = strings.Trim(value, "\"' \r")
		if server.IsSecretName(strings.TrimSpace(name)) {
			inv.secrets = append(inv.secrets, secret.New(value))
		} else if address, err := url.Parse(value); err == nil && address.User != nil {
			_, password, _ := strings.Cut(address.User.String(), ":")
			inv.secrets = append(inv.secrets, secret.New(password))
		}
	}
}

// collectSecrets finds the tokens in a JSON document, so that they are redacted from the run's record.
func (inv *invocation) collectSecrets(document []byte) {
	valid, _ := rawjson.Parse(document)
	for _, m := range valid.Object() {
		if text, ok := m.Value.Text(); ok && server.IsSecretName(m.Name()) {
			inv.secrets = append(inv.secrets, secret.New(text))
		} else if m.Value.IsObject() {
			inv.collectSecrets(m.Value)
		}
	}
}

// withoutServerLogins removes Claude Code's sign-ins to MCP servers, which it keeps in the same file.
func withoutServerLogins(document rawjson.Value) rawjson.Object {
	return slices.DeleteFunc(document.Object(), func(m rawjson.Member) bool { return strings.HasPrefix(m.Name(), "mcp") })
}

// saveRenewedLogins copies back the logins that the run has renewed, because a renewal invalidates the
// user's refresh token. A file that the user has changed meanwhile is left alone.
func (inv *invocation) saveRenewedLogins() (err error) {
	for _, l := range inv.logins {
		if failure := inv.saveRenewedLogin(l); failure != nil {
			err = errors.Join(err, fmt.Errorf("the login that the run left was not saved as %s, so the runtime may ask you to sign in again: %w", l.userFile, failure))
		}
	}
	return err
}

func (inv *invocation) saveRenewedLogin(l login) error {
	content, _ := readWithin(inv.Paths.State, l.runFile)
	fromRun, _ := rawjson.Parse(content)
	var r renewal
	renewed := r.merge(l.document, withoutServerLogins(fromRun).Value())
	switch current, _ := inv.host.readUserFile(l.userFile); {
	case !r.changed || !bytes.Equal(current, l.original):
		return nil
	case r.otherAccount:
		return errors.New("it belongs to another account")
	}
	previous := l.userFile + previousSuffix
	_ = os.Remove(previous) // If this fails, so does Create, which follows no link.
	if err := files.Create(previous, l.original); err != nil {
		return err
	}
	return files.Replace(l.userFile, renewed)
}

// renewal records how the run's copy of a login differs from the user's.
type renewal struct {
	// changed is set if a token has a new value, and otherAccount if the run's copy names another
	// account.
	changed, otherAccount bool
}

// merge returns the user's login with the tokens and times from the run's copy, and nothing else from
// it. Only a token that is stored next to a refresh token can have been renewed.
func (r *renewal) merge(user, fromRun rawjson.Value) rawjson.Value {
	merged := user.Object()
	renewable := slices.ContainsFunc(merged, func(m rawjson.Member) bool { return normalizedName(m) == "refreshtoken" })
	for _, m := range fromRun.Object() {
		name, old := normalizedName(m), user.Get(m.Name())
		before, _ := old.Text()
		after, _ := m.Value.Text()
		switch {
		case old.IsObject():
			merged = merged.With(m.Name(), r.merge(old, m.Value))
		case isTime(name, m.Value):
			merged = merged.With(m.Name(), m.Value)
		case before == "" || after == "" || before == after:
		case renewable && slices.Contains([]string{"accesstoken", "refreshtoken", "idtoken", "key"}, name):
			merged, r.changed = merged.With(m.Name(), m.Value), true
			r.otherAccount = r.otherAccount || subjectOf(before) != "" && subjectOf(before) != subjectOf(after)
		case strings.HasSuffix(name, "id") || strings.HasSuffix(name, "email"):
			r.otherAccount = true
		}
	}
	return merged.Value()
}

// normalizedName returns the same name for refresh_token and refreshToken.
func normalizedName(m rawjson.Member) string {
	return strings.ToLower(strings.ReplaceAll(m.Name(), "_", ""))
}

// isTime reports whether a member says when a token was issued or expires.
func isTime(name string, value rawjson.Value) bool {
	text, _ := value.Text()
	_, err := time.Parse(time.RFC3339, text)
	return (err == nil || value.IsNumber()) && (strings.Contains(name, "expir") || name == "lastrefresh" || name == "createtime")
}

// subjectOf returns the subject of a JWT, or "" for any other token. It does not check the signature.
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
