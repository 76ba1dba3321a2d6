package backup

import (
	"bytes"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/store/vault"
	"github.com/toolgate/toolgate/ports"
)

// A backup begins with a line in the clear:
//
//	toolgate backup FORMAT KEY-ID SALT
//
// The rest is the entries, as one sealed stream. Its key is derived from the
// master key and that whole line, so it is a new one for each backup.
const (
	// Magic is how every backup begins.
	Magic = "toolgate backup "

	format        = 1
	maxHeaderSize = 128
)

var (
	errNoBackup = errors.New("it is not a Toolgate backup")
	errDamaged  = problem.New(problem.Invalid, "%w", ports.ErrNotAuthentic).With(problem.Advise("use another copy"))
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

// sealer returns the sealer for the one backup that begins with this header.
func (h header) sealer(newSealer ports.NewSealer, secret []byte) (ports.Sealer, error) {
	key, err := hkdf.Key(sha256.New, secret, h.line, "toolgate backup", sha256.Size)
	if err != nil {
		return nil, err
	}
	return newSealer([32]byte(key)), nil
}

// beginFile writes a header, and returns the writer for the entries. Without its Close the backup is cut short.
func beginFile(to io.Writer, newSealer ports.NewSealer, secret []byte) (io.WriteCloser, error) {
	h := header{line: fmt.Appendf(nil, "%s%d %s %s\n", Magic, format, vault.KeyID(secret), rand.Text())}
	sealer, err := h.sealer(newSealer, secret)
	if err != nil {
		return nil, err
	}
	_, err = to.Write(h.line)
	return sealer.SealStream(to), err
}
