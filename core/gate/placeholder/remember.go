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

// index summarises an agent's entries by their keys, so that they can be recognised, counted
// and evicted without unsealing each.
type index map[string]summary

type summary struct {
	Digest  string `json:"d"` // is empty once two different values have had this placeholder
	Expires int64  `json:"e"` // in Unix milliseconds
	Size    int    `json:"s"`
}

// Remember stores the findings of one message, in one transaction, or in none if
// they are all known and fresh. It must return before the agent gets the message.
func (s *Store) Remember(ctx context.Context, origin redact.Origin, findings []redact.Finding) error {
	findings = storable(findings)
	if len(findings) == 0 {
		return nil
	}
	if err := s.remember(ctx, origin, findings); err != nil {
		return fmt.Errorf("store redacted values: %w", err)
	}
	return nil
}

func (s *Store) remember(ctx context.Context, origin redact.Origin, findings []redact.Finding) error {
	keyOf, err := s.keyFunc(ctx, origin.Agent)
	if err != nil {
		return err
	}
	known, err := s.indexOf(origin.Agent)(ctx)
	if err != nil {
		return err
	}
	now := s.now()
	needsWrite := func(f redact.Finding) bool {
		row := known[keyOf(f.Placeholder)]
		return row.Digest != f.Digest && row.Digest != "" || row.Expires <= now.Add(lifetime/2).UnixMilli()
	}
	if !slices.ContainsFunc(findings, needsWrite) {
		return nil
	}
	byKey := make(map[string]redact.Finding, len(findings))
	for _, f := range findings {
		byKey[keyOf(f.Placeholder)] = f
	}
	return s.vault.Update(ctx, func(tx vault.Tx) error { return putFindings(tx, origin, byKey, now) })
}

// storable leaves out credentials, and the findings of one message that exceed the limits.
func storable(findings []redact.Finding) []redact.Finding {
	var kept []redact.Finding
	total := 0
	for _, f := range findings {
		if f.Kind == redact.Credential || sizeOf(f) > maxValueSize {
			continue
		}
		if total += sizeOf(f); total > maxBytes || len(kept) == maxValues {
			break
		}
		kept = append(kept, f)
	}
	return kept
}

func sizeOf(f redact.Finding) int { return len(f.Value.Reveal()) - len(`""`) }

func (s *Store) indexOf(agent string) func(context.Context) (index, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.watched[agent] == nil {
		s.watched[agent] = vault.Watch(s.vault, func(tx vault.Tx) (index, error) {
			known, _, err := indexes.Get(tx, agent)
			return known, err
		})
	}
	return s.watched[agent]
}

func putFindings(tx vault.Tx, origin redact.Origin, findings map[string]redact.Finding, now time.Time) error {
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
		e := entry{Origin: origin, Expires: now.Add(lifetime)}
		row := summary{Digest: f.Digest, Expires: e.Expires.UnixMilli()}
		switch earlier := known[key]; {
		case earlier.Expires > now.UnixMilli() && earlier.Digest != f.Digest:
			e.Refusal, row.Digest = ambiguous, ""
		case credentials.ContainsCredential(rawjson.Value(f.Value.Reveal())):
			e.Refusal = credential
		default:
			e.Value, row.Size = f.Value, sizeOf(f)
		}
		if err := values.Put(tx, key, e); err != nil {
			return err
		}
		known[key] = row
	}
	if err := evict(tx, known, findings, now); err != nil {
		return err
	}
	return indexes.Put(tx, origin.Agent, known)
}

// evict removes what has expired, and then the oldest until the limits hold.
func evict(tx vault.Tx, known index, keep map[string]redact.Finding, now time.Time) error {
	total := 0
	for _, row := range known {
		total += row.Size
	}
	oldestFirst := slices.SortedFunc(maps.Keys(known), func(a, b string) int { return cmp.Compare(known[a].Expires, known[b].Expires) })
	for _, key := range oldestFirst {
		if known[key].Expires > now.UnixMilli() && len(known) <= maxValues && total <= maxBytes {
			break
		}
		if _, kept := keep[key]; kept {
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
