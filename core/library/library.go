// Package library keeps the agents' policies and skills in the store, as text.
//
// Each change to a policy also goes into a short journal, from which a process
// learns which of the policies that it remembers are stale, without reading the others.
package library

import (
	"crypto/rand"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/toolgate/toolgate/core/agent"
	"github.com/toolgate/toolgate/core/vault"
)

const (
	policies vault.Table[string] = "agent_policies" // by agent
	skills   vault.Table[string] = "agent_skills"   // by AGENT/SKILL
	journal  vault.Table[Change] = "agent_policy_changes"

	// journalLength is how far a process may fall behind before it has to doubt all that it remembers.
	journalLength = 1000
)

func tables() []string { return []string{string(policies), string(skills), string(journal)} }

// Owns reports whether a table is the library's.
func Owns(table string) bool { return slices.Contains(tables(), table) }

func place(doc agent.Document) (vault.Table[string], string) {
	if doc.Skill == "" {
		return policies, doc.Agent
	}
	return skills, doc.Agent + "/" + doc.Skill
}

// Get returns a text, and whether there is one.
func Get(tx vault.Tx, doc agent.Document) (text string, found bool, err error) {
	table, key := place(doc)
	return table.Get(tx, key)
}

// Put stores a text.
func Put(tx vault.Tx, doc agent.Document, text string) error {
	if err := Load(tx, doc, text); err != nil || doc.Skill != "" {
		return err
	}
	return note(tx, doc.Agent)
}

// Delete removes a text, even a damaged one, and reports whether there was one.
// An agent's skills go with its policy.
func Delete(tx vault.Tx, doc agent.Document) (found bool, err error) {
	table, key := place(doc)
	if !table.Has(tx, key) {
		return false, nil
	}
	if err := table.Delete(tx, key); err != nil || doc.Skill != "" {
		return true, err
	}
	for _, skill := range skills.Keys(tx, doc.Agent+"/") {
		if err := skills.Delete(tx, skill); err != nil {
			return true, err
		}
	}
	return true, note(tx, doc.Agent)
}

// Agents names those that have a policy, in order.
func Agents(tx vault.Tx) []string { return policies.Keys(tx, "") }

// Skills names an agent's skills, in order.
func Skills(tx vault.Tx, name string) []string {
	names := skills.Keys(tx, name+"/")
	for i := range names {
		names[i] = names[i][len(name+"/"):]
	}
	return names
}

// Text is a document with its content.
type Text struct {
	agent.Document
	Text string
}

// All yields every text, and an error in place of each damaged one.
func All(tx vault.Tx) iter.Seq2[Text, error] {
	return func(yield func(Text, error) bool) {
		for _, table := range []vault.Table[string]{policies, skills} {
			for record, err := range tx.Records(string(table)) {
				var t Text
				if t.Agent, t.Skill, _ = strings.Cut(record.Key, "/"); err == nil {
					err = json.Unmarshal(record.Plain, &t.Text)
				}
				if !yield(t, err) {
					return
				}
			}
		}
	}
}

// Reset empties the library, and makes every process doubt all that it remembers.
func Reset(tx vault.Tx) error {
	if err := tx.Clear(tables()...); err != nil {
		return err
	}
	return note(tx, "")
}

// Load is [Put] for the transaction of a [Reset], which needs no journal.
func Load(tx vault.Tx, doc agent.Document, text string) error {
	table, key := place(doc)
	return table.Put(tx, key, text)
}

// Change is an entry of the journal.
type Change struct {
	Number int    `json:"number"`
	Agent  string `json:"agent"`
	// Stamp tells it from the entry with this number before a restore.
	Stamp string `json:"stamp"`
}

func journalKey(number int) string { return fmt.Sprintf("%016d", number) }

func note(tx vault.Tx, name string) error {
	var last Change
	for change, err := range journal.Backward(tx, "", "") {
		if err != nil {
			return err
		}
		last = change
		break
	}
	next := Change{Number: last.Number + 1, Agent: name, Stamp: rand.Text()}
	if err := journal.Delete(tx, journalKey(next.Number-journalLength)); err != nil {
		return err
	}
	return journal.Put(tx, journalKey(next.Number), next)
}

// Since returns the latest change, and the agents whose policies changed after
// an earlier one. If the journal does not reach back to that, any may have.
func Since(tx vault.Tx, seen Change) (latest Change, names []string, complete bool, err error) {
	for change, err := range journal.Backward(tx, "", "") {
		if err != nil {
			return latest, nil, false, err
		}
		if names == nil {
			latest = change
		}
		if change == seen || change.Number <= seen.Number || seen == (Change{}) {
			return latest, names, change == seen, nil
		}
		names = append(names, change.Agent)
	}
	return latest, nil, false, nil
}
