package placeholder

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/toolgate/toolgate/core/gate/redact"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/store/secret"
	"github.com/toolgate/toolgate/core/store/vault"
)

// ErrUnusable marks a placeholder that has no value to put back, as opposed to
// a store that failed. The error's text tells the model what to do instead.
var ErrUnusable = errors.New("cannot be restored")

// refusal is the reason why a placeholder has no value.
type refusal string

const (
	unknown    refusal = "unknown"
	ambiguous  refusal = "ambiguous"
	credential refusal = "credential"
)

func (r refusal) of(placeholder string) error {
	advice := "it is unknown or has expired; read the value's source again and copy the placeholder from there, or leave it out"
	switch r {
	case ambiguous:
		advice = "two different values have had it; leave that part of the text untouched, or ask the user to make the change"
	case credential:
		advice = "it stands for a credential that Toolgate holds and never hands on; leave that part of the text untouched, or ask the user to make the change"
	}
	return fmt.Errorf("the placeholder %s %w: %s", placeholder, ErrUnusable, advice)
}

// Restore puts the values back into a call's arguments, all or none, and says
// where they came from, each origin once. Whether the call may have them is for
// the caller to decide. Arguments with no placeholder come back as they are.
func (l *Store) Restore(ctx context.Context, agent string, arguments rawjson.Value) (restored rawjson.Value, origins []redact.Origin, err error) {
	if !redact.HasPlaceholder(arguments) {
		return arguments, nil, nil
	}
	keyOf, err := l.keysOf(ctx, agent)
	if err != nil {
		return nil, nil, err
	}
	err = l.vault.View(ctx, func(tx vault.Tx) error {
		credentials, err := credentialsOf(tx, agent)
		if err != nil {
			return err
		}
		opened := map[string]secret.Text{}
		restored, err = redact.Restore(arguments, func(placeholder string) (secret.Text, error) {
			if value, ok := opened[placeholder]; ok {
				return value, nil
			}
			e, err := l.open(tx, keyOf(placeholder), placeholder, credentials)
			if opened[placeholder] = e.Value; !slices.Contains(origins, e.Origin) {
				origins = append(origins, e.Origin)
			}
			return e.Value, err
		})
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	return restored, origins, nil
}

func (l *Store) open(tx vault.Tx, key, placeholder string, credentials *redact.Redactor) (entry, error) {
	e, found, err := values.Get(tx, key)
	e.Origin.Kind = redact.KindOf(placeholder)
	switch {
	case err != nil:
		return entry{}, err
	case e.Origin.Kind == redact.Credential:
		return entry{}, credential.of(placeholder)
	case !found || !l.now().Before(e.Expires):
		return entry{}, unknown.of(placeholder)
	case e.Refusal != "":
		return entry{}, e.Refusal.of(placeholder)
	case credentials.ContainsCredential(rawjson.Value(e.Value.Reveal())): // it has become one since
		return entry{}, credential.of(placeholder)
	}
	return e, nil
}
