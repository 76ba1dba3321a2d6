package keyfile

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"encoding/binary"
	"errors"
	"io"

	"github.com/toolgate/toolgate/ports"
)

// chunkSize is how much of a stream is sealed at a time.
const chunkSize = 64 << 10

// sealer is AES-256-GCM. Stores and backups depend on both of its formats.
//
// A value is a random 12-byte nonce, the ciphertext and a 16-byte tag.
//
// A stream is a series of chunks, each a ciphertext and its tag. Only the last
// chunk is not full, and it may be empty. A chunk's nonce is its number and whether
// it is the last, so no chunk can be changed, moved, added or dropped.
type sealer struct {
	block  cipher.Block
	values cipher.AEAD
}

// NewSealer is a [ports.NewSealer].
func NewSealer(key [32]byte) ports.Sealer {
	block, _ := aes.NewCipher(key[:]) // neither fails with a key of this size
	values, _ := cipher.NewGCMWithRandomNonce(block)
	return sealer{block, values}
}

// NewSealer implements [ports.Keys].
func (File) NewSealer(key [32]byte) ports.Sealer { return NewSealer(key) }

func (s sealer) Seal(plain, associated []byte) []byte {
	return s.values.Seal(nil, nil, plain, associated)
}

func (s sealer) Open(sealed, associated []byte) ([]byte, error) {
	plain, err := s.values.Open(nil, nil, sealed, associated)
	if err != nil {
		return nil, ports.ErrNotAuthentic
	}
	return plain, nil
}

func (s sealer) SealStream(to io.Writer) io.WriteCloser {
	return &streamWriter{stream: s.newStream(), to: to}
}

func (s sealer) OpenStream(from io.Reader) io.Reader {
	return &streamReader{stream: s.newStream(), from: from}
}

// stream is what writing and reading have in common.
type stream struct {
	aead   cipher.AEAD
	err    error // once it is set, no further chunk is handled
	chunks uint64
	sealed []byte // room for one chunk
}

func (s sealer) newStream() stream {
	aead, err := cipher.NewGCM(s.block) // refused where only FIPS 140 algorithms are allowed
	return stream{aead: aead, err: err, sealed: make([]byte, chunkSize+16)}
}

func (s *stream) nextNonce(last bool) []byte {
	nonce := make([]byte, s.aead.NonceSize())
	binary.BigEndian.PutUint64(nonce, s.chunks)
	if s.chunks++; last {
		nonce[len(nonce)-1] = 1
	}
	return nonce
}

type streamWriter struct {
	stream
	to      io.Writer
	pending bytes.Buffer
}

func (w *streamWriter) Write(plain []byte) (int, error) {
	w.pending.Write(plain)
	for w.pending.Len() >= chunkSize && w.err == nil {
		w.writeChunk()
	}
	return len(plain), w.err
}

func (w *streamWriter) Close() error {
	if w.err == nil {
		w.writeChunk()
	}
	return w.err
}

func (w *streamWriter) writeChunk() {
	plain := w.pending.Next(chunkSize)
	_, w.err = w.to.Write(w.aead.Seal(w.sealed[:0], w.nextNonce(len(plain) < chunkSize), plain, nil))
}

type streamReader struct {
	stream
	from  io.Reader
	plain []byte // what is left of the last chunk read
}

func (r *streamReader) Read(into []byte) (int, error) {
	for len(r.plain) == 0 {
		if r.err != nil {
			return 0, r.err
		}
		r.plain, r.err = r.readChunk()
	}
	n := copy(into, r.plain)
	r.plain = r.plain[n:]
	return n, nil
}

func (r *streamReader) readChunk() ([]byte, error) {
	n, err := io.ReadFull(r.from, r.sealed)
	last := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
	if err != nil && !last {
		return nil, err
	}
	plain, err := r.aead.Open(r.sealed[:0], r.nextNonce(last), r.sealed[:n], nil)
	switch {
	case err != nil:
		return nil, ports.ErrNotAuthentic
	case last:
		return plain, io.EOF
	}
	return plain, nil
}
