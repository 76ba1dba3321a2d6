package keyfile

import (
	"bytes"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"io"
	"slices"
	"testing"

	"github.com/toolgate/toolgate/ports"
)

// This is test case 14 of the GCM specification: a key, a nonce and a plaintext of zeros.
func TestAValueIsANonceACiphertextAndATag(t *testing.T) {
	sealed, _ := hex.DecodeString("000000000000000000000000" + "cea7403d4d606b6e074ec5d3baf39d18" + "d0d1c8a799996bf0265b98b5d48ab919")
	if plain, err := NewSealer([32]byte{}).Open(sealed, nil); err != nil || !bytes.Equal(plain, make([]byte, 16)) {
		t.Errorf("got %x, %v", plain, err)
	}
}

func sealStream(t *testing.T, key byte, plain []byte) []byte {
	t.Helper()
	var sealed bytes.Buffer
	w := NewSealer([32]byte{key}).SealStream(&sealed)
	_, err := w.Write(plain)
	if err := errors.Join(err, w.Close()); err != nil {
		t.Fatal(err)
	}
	return sealed.Bytes()
}

func openStream(key byte, sealed []byte) ([]byte, error) {
	return io.ReadAll(NewSealer([32]byte{key}).OpenStream(bytes.NewReader(sealed)))
}

func TestAStreamOfAnySizeComesBack(t *testing.T) {
	for _, size := range []int{0, 1, chunkSize - 1, chunkSize, chunkSize + 1, 2 * chunkSize} {
		plain := make([]byte, size)
		rand.Read(plain)
		if got, err := openStream(1, sealStream(t, 1, plain)); err != nil || !bytes.Equal(got, plain) {
			t.Errorf("%d bytes came back as %d: %v", size, len(got), err)
		}
	}
}

func TestAStreamsChunksCannotBeRearranged(t *testing.T) {
	const chunk = chunkSize + 16
	plain := make([]byte, 3*chunkSize)
	whole, other := sealStream(t, 1, plain), sealStream(t, 2, plain)
	for change, sealed := range map[string][]byte{
		"emptied":                nil,
		"cut after a chunk":      whole[:chunk],
		"cut before the last":    whole[:3*chunk],
		"cut by a byte":          whole[:len(whole)-1],
		"extended":               slices.Concat(whole, []byte{0}),
		"two chunks swapped":     slices.Concat(whole[chunk:2*chunk], whole[:chunk], whole[2*chunk:]),
		"a chunk dropped":        slices.Concat(whole[:chunk], whole[2*chunk:]),
		"another stream spliced": slices.Concat(whole[:chunk], other[chunk:]),
	} {
		if _, err := openStream(1, sealed); !errors.Is(err, ports.ErrNotAuthentic) {
			t.Errorf("%s: got %v", change, err)
		}
	}
}
