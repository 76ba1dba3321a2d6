package backup

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/adapters/store/keyfile"
)

var testKey = bytes.Repeat([]byte{7}, 32)

func sealed(t *testing.T, entries ...entry) []byte {
	t.Helper()
	var file bytes.Buffer
	out, err := beginFile(&file, keyfile.NewSealer, testKey)
	for _, e := range append([]entry{{metadataEntry, "2026-01-02T03:04:05Z", "id", testKey}}, entries...) {
		err = errors.Join(err, e.writeTo(out))
	}
	if err := errors.Join(err, out.Close()); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func TestEveryChangeToABackupIsRefused(t *testing.T) {
	whole := sealed(t, entry{recordEntry, "table", "key", make([]byte, 200<<10)})
	if _, err := Open(t.Context(), bytes.NewReader(whole), [][]byte{testKey}, keyfile.NewSealer); err != nil {
		t.Fatal(err)
	}
	start := bytes.IndexByte(whole, '\n') + 1
	changed := [][]byte{whole[:len(whole)-1], slices.Concat(whole, []byte{0})}
	for at := 0; at < len(whole); at += 1 + at/start*997 {
		flipped := bytes.Clone(whole)
		flipped[at] ^= 1
		changed = append(changed, flipped, whole[:at])
	}
	for i, file := range changed {
		if _, err := Open(t.Context(), bytes.NewReader(file), [][]byte{testKey}, keyfile.NewSealer); err == nil {
			t.Errorf("change %d was not noticed", i)
		}
	}
}

func TestARefusalNamesItsCause(t *testing.T) {
	for cause, file := range map[string][]byte{
		"not a Toolgate backup": nil,
		"upgrade Toolgate":      []byte(Magic + "2 anything"),
		"invalid agent name":    sealed(t, entry{kind: documentEntry, group: "../up"}),
		"invalid skill name":    sealed(t, entry{kind: documentEntry, group: "nova", name: "../../up"}),
		"damaged":               sealed(t, entry{kind: auditEntry}, entry{kind: recordEntry}),
	} {
		if _, err := Open(t.Context(), bytes.NewReader(file), [][]byte{testKey}, keyfile.NewSealer); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
}
