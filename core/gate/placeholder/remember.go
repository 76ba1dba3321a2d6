package placeholder

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/toolgate/toolgate/core/gate/redact"
	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/store/vault"
)

// index describes an agent's entries by their keys, so that they can be
// recognised, counted and swept without opening each.
type index map[string]summary

type summary struct {
	Digest  string `json:"d"` // empty once two values have had the placeholder
	Expires int64  `json:"e"` // in Unix milliseconds
	Size    int    `json:"s"`
}

// Remember stores the findings of one message, in one transaction, or in none if
// they are all known and fresh. It must return before the agent gets the message.
func (l *Store) Remember(ctx context.Context, origin redact.Origin, findings []redact.Finding) error {
	findings = storable(findings)
	if len(findings) == 0 {
		return nil
	}
	if err := l.remember(ctx, origin, findings); err != nil {
		return fmt.Errorf("store redacted values: %w", err)
	}
	return nil
}

func (l *Store) remember(ctx context.Context, origin redact.Origin, findings []redact.Finding) error {
	keyOf, err := l.keysOf(ctx, origin.Agent)
	if err != nil {
		return err
	}
	known, err := l.indexOf(origin.Agent)(ctx)
	if err != nil {
		return err
	}
	now := l.now()
	isNews := func(f redact.Finding) bool {
		s := known[keyOf(f.Placeholder)]
		return s.Digest != f.Digest && s.Digest != "" || s.Expires <= now.Add(Lifetime/2).UnixMilli()
	}
	if !slices.ContainsFunc(findings, isNews) {
		return nil
	}
	byKey := make(map[string]redact.Finding, len(findings))
	for _, f := range findings {
		byKey[keyOf(f.Placeholder)] = f
	}
	return l.vault.Update(ctx, func(tx vault.Tx) error { return store(tx, origin, byKey, now) })
}

// storable drops credentials, and whatever one message has beyond the limits.
func storable(findings []redact.Finding) []redact.Finding {
	var kept []redact.Finding
	total := 0
	for _, f := range findings {
		if f.Kind == redact.Credential || sizeOf(f) > MaxValueSize {
			continue
		}
		if total += sizeOf(f); total > MaxBytes || len(kept) == MaxValues {
			break
		}
		kept = append(kept, f)
	}
	return kept
}

func sizeOf(f redact.Finding) int { return len(f.Value.Reveal()) - len(`""`) }

func (l *Store) indexOf(agent string) func(context.Context) (index, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.watched[agent] == nil {
		l.watched[agent] = vault.Watch(l.vault, func(tx vault.Tx) (index, error) {
			known, _, err := indexes.Get(tx, agent)
			return known, err
		})
	}
	return l.watched[agent]
}

func store(tx vault.Tx, origin redact.Origin, findings map[string]redact.Finding, now time.Time) error {
	known, _, err := indexes.Get(tx, origin.Agent)
	if err != nil {
		return err
	}
	credentials, err := credentialsOf(tx, origin.Agent)
	if err != nil {
		return err
	}
	if known == nil {
		known = index{}
	}
	for key, f := range findings {
		e := entry{Origin: origin, Expires: now.Add(Lifetime)}
		s := summary{Digest: f.Digest, Expires: e.Expires.UnixMilli()}
		switch earlier := known[key]; {
		case earlier.Expires > now.UnixMilli() && earlier.Digest != f.Digest:
			e.Refusal, s.Digest = ambiguous, ""
		case credentials.ContainsCredential(rawjson.Value(f.Value.Reveal())):
			e.Refusal = credential
		default:
			e.Value, s.Size = f.Value, sizeOf(f)
		}
		if err := values.Put(tx, key, e); err != nil {
			return err
		}
		known[key] = s
	}
	if err := sweep(tx, known, findings, now); err != nil {
		return err
	}
	return indexes.Put(tx, origin.Agent, known)
}

// sweep removes what has expired, and then the oldest until the limits hold.
func sweep(tx vault.Tx, known index, spared map[string]redact.Finding, now time.Time) error {
	total := 0
	for _, s := range known {
		total += s.Size
	}
	oldestFirst := slices.SortedFunc(maps.Keys(known), func(a, b string) int { return cmp.Compare(known[a].Expires, known[b].Expires) })
	for _, key := range oldestFirst {
		if known[key].Expires > now.UnixMilli() && len(known) <= MaxValues && total <= MaxBytes {
			break
		}
		if _, isSpared := spared[key]; isSpared {
			continue
		}
		if err := values.Delete(tx, key); err != nil {
			return err
		}
		total -= known[key].Size
		delete(known, key)
	}
	return nil
}
