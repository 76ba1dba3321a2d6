// Package vault keeps the agents' policies and skills in the store, as text.
//
// Each change to a policy also goes into a short journal, from which a process
// learns which of the policies that it remembers are stale, without reading the others.
package vault

import (
	"crypto/rand"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/toolgate/toolgate/core/agent"
)

// Policies and skills are declared as the home's, because they stand in for files:
// like those, they are removed through [ports.Agents], after all else of the agent's.
var (
	policies = Declare[string]("agent_policies", HomeOwned, FromBackup) // by agent
	skills   = Declare[string]("agent_skills", HomeOwned, FromBackup)   // by AGENT/SKILL
	journal  = Declare[PolicyChange]("agent_policy_changes", HomeOwned, FromBackup)
)

// journalLength is how far a process may fall behind before it has to doubt all that it remembers.
const journalLength = 1000

func tables() []string { return []string{string(policies), string(skills), string(journal)} }

// IsDocumentTable reports whether a table is the library's.
func IsDocumentTable(table string) bool { return slices.Contains(tables(), table) }

func place(doc agent.Document) (Table[string], string) {
	if doc.Skill == "" {
		return policies, doc.Agent
	}
	return skills, doc.Agent + "/" + doc.Skill
}

// GetDocument returns a text, and whether there is one.
func GetDocument(tx Tx, doc agent.Document) (text string, found bool, err error) {
	table, key := place(doc)
	return table.Get(tx, key)
}

// PutDocument stores a text.
func PutDocument(tx Tx, doc agent.Document, text string) error {
	if err := RestoreDocument(tx, doc, text); err != nil || doc.Skill != "" {
		return err
	}
	return note(tx, doc.Agent)
}

// DeleteDocument removes a text, even a damaged one, and reports whether there was one.
// An agent's skills go with its policy.
func DeleteDocument(tx Tx, doc agent.Document) (found bool, err error) {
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

// AgentNames names those that have a policy, in order.
func AgentNames(tx Tx) []string { return policies.Keys(tx, "") }

// SkillNames names an agent's skills, in order.
func SkillNames(tx Tx, name string) []string {
	names := skills.Keys(tx, name+"/")
	for i := range names {
		names[i] = names[i][len(name+"/"):]
	}
	return names
}

// DocumentText is a document with its content.
type DocumentText struct {
	agent.Document
	Text string
}

// AllDocuments yields every text, and an error in place of each damaged one.
func AllDocuments(tx Tx) iter.Seq2[DocumentText, error] {
	return func(yield func(DocumentText, error) bool) {
		for _, table := range []Table[string]{policies, skills} {
			for record, err := range tx.Records(string(table)) {
				var t DocumentText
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

// ResetDocuments empties the library, and makes every process doubt all that it remembers.
func ResetDocuments(tx Tx) error {
	if err := tx.Clear(tables()...); err != nil {
		return err
	}
	return note(tx, "")
}

// RestoreDocument is [PutDocument] for the transaction of a [ResetDocuments], which needs no journal.
func RestoreDocument(tx Tx, doc agent.Document, text string) error {
	table, key := place(doc)
	return table.Put(tx, key, text)
}

// PolicyChange is an entry of the journal.
type PolicyChange struct {
	Number int    `json:"number"`
	Agent  string `json:"agent"`
	// Stamp tells it from the entry with this number before a restore.
	Stamp string `json:"stamp"`
}

func journalKey(number int) string { return fmt.Sprintf("%016d", number) }

func note(tx Tx, name string) error {
	var last PolicyChange
	for change, err := range journal.Backward(tx, "", "") {
		if err != nil {
			return err
		}
		last = change
		break
	}
	next := PolicyChange{Number: last.Number + 1, Agent: name, Stamp: rand.Text()}
	if err := journal.Delete(tx, journalKey(next.Number-journalLength)); err != nil {
		return err
	}
	return journal.Put(tx, journalKey(next.Number), next)
}

// PolicyChangesSince returns the latest change, and the agents whose policies changed after
// an earlier one. If the journal does not reach back to that, any may have.
func PolicyChangesSince(tx Tx, seen PolicyChange) (latest PolicyChange, names []string, complete bool, err error) {
	for change, err := range journal.Backward(tx, "", "") {
		if err != nil {
			return latest, nil, false, err
		}
		if names == nil {
			latest = change
		}
		if change == seen || change.Number <= seen.Number || seen == (PolicyChange{}) {
			return latest, names, change == seen, nil
		}
		names = append(names, change.Agent)
	}
	return latest, nil, false, nil
}
