package vault

import (
	"fmt"
	"iter"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate/toolgate/core/store/secret"
)

// Table is the name of a table of sealed T, as [Declare] returns it. Its keys are stored in the clear.
type Table[T any] string

// Get returns the value under key, and whether there is one.
func (t Table[T]) Get(tx Tx, key string) (value T, found bool, err error) {
	sealed := tx.raw.Get(string(t), key)
	if sealed == nil {
		return value, false, nil
	}
	value, err = t.open(tx, key, sealed)
	return value, true, err
}

// List returns the values whose keys have a prefix, in the order of their keys.
func (t Table[T]) List(tx Tx, prefix string) ([]T, error) {
	var values []T
	for value, err := range t.All(tx, prefix) {
		if err != nil {
			return nil, err
		}
		values = append(values, value)
	}
	return values, nil
}

// All yields the values whose keys have a prefix, in the order of their keys,
// and opens no more than the caller takes. The table must not change meanwhile.
func (t Table[T]) All(tx Tx, prefix string) iter.Seq2[T, error] {
	return t.opened(tx, tx.raw.Scan(string(t), prefix))
}

// Backward is [Table.All] from the last key, or from the last that sorts before
// before if that is not empty.
func (t Table[T]) Backward(tx Tx, prefix, before string) iter.Seq2[T, error] {
	return t.opened(tx, tx.raw.ScanBack(string(t), prefix, before))
}

func (t Table[T]) opened(tx Tx, records iter.Seq2[string, []byte]) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for key, sealed := range records {
			if !yield(t.open(tx, key, sealed)) {
				return
			}
		}
	}
}

// Has reports whether a key is there, without opening its value.
func (t Table[T]) Has(tx Tx, key string) bool { return tx.raw.Get(string(t), key) != nil }

// Keys returns the keys that have a prefix, in order, without opening anything.
func (t Table[T]) Keys(tx Tx, prefix string) []string {
	var keys []string
	for key := range tx.raw.Scan(string(t), prefix) {
		keys = append(keys, key)
	}
	return keys
}

// Put seals value, the content of its secrets included, and stores it under key.
func (t Table[T]) Put(tx Tx, key string, value T) error {
	if _, declared := declarations[string(t)]; !declared {
		return fmt.Errorf("the table %s is not declared", t)
	}
	reveal := json.MarshalToFunc(func(e *jsontext.Encoder, s secret.Text) error {
		return e.WriteToken(jsontext.String(s.Reveal()))
	})
	plain, err := json.Marshal(value, json.WithMarshalers(reveal), jsontext.PreserveRawStrings(true), lenient)
	if err != nil {
		return fmt.Errorf("store %s in %s: %w", key, t, err)
	}
	return tx.raw.Put(string(t), key, tx.master.seal(string(t), key, plain))
}

// Delete removes the value under key, if there is one, even a damaged one.
func (t Table[T]) Delete(tx Tx, key string) error { return tx.raw.Delete(string(t), key) }

func (t Table[T]) deleteAll(tx Tx, keys []string) error {
	for _, key := range keys {
		if err := t.Delete(tx, key); err != nil {
			return err
		}
	}
	return nil
}

// lenient allows the unpaired surrogates that raw JSON from a peer may contain.
var lenient = jsontext.AllowInvalidUTF8(true)

func (t Table[T]) open(tx Tx, key string, sealed []byte) (value T, err error) {
	plain, err := tx.master.open(string(t), key, sealed)
	if err != nil {
		return value, err
	}
	if json.Unmarshal(plain, &value, lenient) != nil { // its error could quote a secret
		return value, fmt.Errorf("the stored record %s in %s has a form that this version does not know", key, t)
	}
	return value, nil
}
