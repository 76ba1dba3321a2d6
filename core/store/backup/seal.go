package backup

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/toolgate/toolgate/core/store/vault"
)

// A backup begins with a line in the clear:
//
//	toolgate backup FORMAT KEY-ID SALT
//
// The rest is chunks sealed with AES-256-GCM, under a key that is derived from
// the master key and that whole line. A chunk's nonce is its number and whether
// it is the last, which alone is not full. So no chunk can be changed, moved,
// added or dropped.
const (
	// Magic is how every backup begins.
	Magic = "toolgate backup "

	format        = 1
	maxHeaderSize = 128
	chunkSize     = 64 << 10
)

var (
	errNoBackup = errors.New("it is not a Toolgate backup")
	errDamaged  = errors.New("it is cut short, damaged or was altered; use another copy")
)

type header struct {
	line  []byte
	keyID string
}

func readHeader(file io.ReaderAt) (header, error) {
	start, err := io.ReadAll(io.NewSectionReader(file, 0, maxHeaderSize))
	if err != nil {
		return header{}, err
	}
	line, _, whole := bytes.Cut(start, []byte("\n"))
	rest, ours := bytes.CutPrefix(line, []byte(Magic))
	fields := bytes.Fields(rest)
	if !ours || len(fields) == 0 {
		return header{}, errNoBackup
	}
	switch version, _ := strconv.Atoi(string(fields[0])); {
	case version > format:
		return header{}, fmt.Errorf("it has format %d and this version of Toolgate reads format %d: upgrade Toolgate", version, format)
	case version != format || !whole || len(fields) != 3 || len(fields[1]) != vault.KeyIDSize:
		return header{}, errDamaged
	}
	return header{start[:len(line)+1], string(fields[1])}, nil
}

// chunks numbers the chunks of one backup.
type chunks struct {
	aead  cipher.AEAD
	count uint64
}

func newChunks(secret, headerLine []byte) (chunks, error) {
	key, err := hkdf.Key(sha256.New, secret, headerLine, "toolgate backup", sha256.Size)
	if err != nil {
		return chunks{}, err
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return chunks{}, err
	}
	aead, err := cipher.NewGCM(block)
	return chunks{aead: aead}, err
}

func (c *chunks) nextNonce(last bool) []byte {
	nonce := make([]byte, c.aead.NonceSize())
	binary.BigEndian.PutUint64(nonce, c.count)
	if c.count++; last {
		nonce[len(nonce)-1] = 1
	}
	return nonce
}

// sealer seals what is written to it. Without Close the backup is cut short.
type sealer struct {
	chunks
	to      io.Writer
	pending bytes.Buffer
	sealed  []byte
}

func newSealer(to io.Writer, secret []byte) (*sealer, error) {
	line := fmt.Appendf(nil, "%s%d %s %s\n", Magic, format, vault.KeyID(secret), rand.Text())
	c, err := newChunks(secret, line)
	if err == nil {
		_, err = to.Write(line)
	}
	return &sealer{chunks: c, to: to}, err
}

func (s *sealer) Write(plain []byte) (n int, err error) {
	s.pending.Write(plain)
	for s.pending.Len() >= chunkSize && err == nil {
		err = s.flush()
	}
	return len(plain), err
}

func (s *sealer) Close() error { return s.flush() }

func (s *sealer) flush() error {
	plain := s.pending.Next(chunkSize)
	s.sealed = s.aead.Seal(s.sealed[:0], s.nextNonce(len(plain) < chunkSize), plain, nil)
	_, err := s.to.Write(s.sealed)
	return err
}

// opener reads only what is authentic, and ends with io.EOF only after the last chunk.
type opener struct {
	chunks
	from          io.Reader
	buffer, plain []byte
	err           error
}

func (o *opener) Read(into []byte) (int, error) {
	for len(o.plain) == 0 {
		if o.err != nil {
			return 0, o.err
		}
		o.plain, o.err = o.next()
	}
	n := copy(into, o.plain)
	o.plain = o.plain[n:]
	return n, nil
}

func (o *opener) next() ([]byte, error) {
	if o.buffer == nil {
		o.buffer = make([]byte, chunkSize+o.aead.Overhead())
	}
	n, err := io.ReadFull(o.from, o.buffer)
	last := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
	if err != nil && !last {
		return nil, err
	}
	plain, err := o.aead.Open(o.buffer[:0], o.nextNonce(last), o.buffer[:n], nil)
	switch {
	case err != nil:
		return nil, errDamaged
	case last:
		return plain, io.EOF
	}
	return plain, nil
}
