package backup

import (
	"bytes"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"testing"
)

var testKey = bytes.Repeat([]byte{7}, 32)

func sealed(t *testing.T, entries ...entry) []byte {
	t.Helper()
	var file bytes.Buffer
	out, err := newSealer(&file, testKey)
	for _, e := range append([]entry{{aboutEntry, "2026-01-02T03:04:05Z", "id", testKey}}, entries...) {
		err = errors.Join(err, e.writeTo(out))
	}
	if err := errors.Join(err, out.Close()); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func TestABackupOfAnySizeComesBack(t *testing.T) {
	for size := chunkSize - 80; size < chunkSize; size++ { // one of which fills its last chunk
		line := make([]byte, size)
		rand.Read(line)
		b, err := Open(t.Context(), bytes.NewReader(sealed(t, entry{kind: auditEntry, content: line})), [][]byte{testKey})
		if err != nil || !bytes.Equal(b.lastLine, line) {
			t.Fatalf("%d bytes: %v", size, err)
		}
	}
}

func TestEveryChangeToABackupIsRefused(t *testing.T) {
	record := entry{recordEntry, "table", "key", make([]byte, 3*chunkSize)}
	whole, other := sealed(t, record), sealed(t, record)
	const chunk = chunkSize + 16
	start := bytes.IndexByte(whole, '\n') + 1
	first, second := whole[start:start+chunk], whole[start+chunk:start+2*chunk]
	changed := [][]byte{
		whole[:start+chunk], whole[:start+3*chunk], whole[:len(whole)-1], slices.Concat(whole, []byte{0}),
		slices.Concat(whole[:start], second, first, whole[start+2*chunk:]),
		slices.Concat(whole[:start+chunk], whole[start+2*chunk:]),
		slices.Concat(whole[:start+chunk], other[start+chunk:]),
	}
	for at := 0; at < len(whole); at += 1 + at/start*997 {
		flipped := bytes.Clone(whole)
		flipped[at] ^= 1
		changed = append(changed, flipped, whole[:at])
	}
	for i, file := range changed {
		if _, err := Open(t.Context(), bytes.NewReader(file), [][]byte{testKey}); err == nil {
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
		if _, err := Open(t.Context(), bytes.NewReader(file), [][]byte{testKey}); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
}
