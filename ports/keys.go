package ports

import (
	"errors"
	"io"
)

// Keys holds the 32-byte master keys and the cipher that they are used with. A
// store names the one key that seals it.
type Keys interface {
	// Load returns the keys, the newest last. If there is none, its error wraps fs.ErrNotExist.
	Load() ([][]byte, error)
	// Create makes a key unless there is one by now, and returns what Load would.
	Create() ([][]byte, error)
	// NewSealer is the cipher, as a [NewSealer].
	NewSealer(key [32]byte) Sealer
}

// NewSealer returns the [Sealer] for a key. Each purpose derives a key of its own.
type NewSealer func(key [32]byte) Sealer

// ErrNotAuthentic means that sealed data was changed, cut short or sealed with another key.
var ErrNotAuthentic = errors.New("it is cut short, damaged or was altered")

// Sealer encrypts data with one key, so that nobody without the key can read or change it.
type Sealer interface {
	// Seal encrypts a value. The associated data is not stored, but Open needs the same.
	Seal(plain, associated []byte) []byte
	// Open decrypts a value, or fails with [ErrNotAuthentic].
	Open(sealed, associated []byte) ([]byte, error)
	// SealStream encrypts a stream of any length, which is whole only after Close.
	// The key must be used for this one stream and nothing else.
	SealStream(to io.Writer) io.WriteCloser
	// OpenStream decrypts a stream. It returns only authentic data, and io.EOF only
	// at the true end. Otherwise it fails with [ErrNotAuthentic].
	OpenStream(from io.Reader) io.Reader
}
