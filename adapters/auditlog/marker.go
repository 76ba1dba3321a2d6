package auditlog

import (
	"crypto/hmac"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strconv"

	"github.com/toolgate/toolgate/adapters/internal/files"
)

// The marker is one line: a record's number and hash, and the keyed hash of
// both. It is made before the first record and is never ahead of the disk. Its
// fixed size, within one sector, lets it be overwritten in place, even on a
// full disk. It is read and written under the log's lock.
const (
	seqDigits  = 20
	markerSize = seqDigits + 2*(1+digestSize) + 1
)

func (l *Log) markerPath() string { return l.path + ".head" }

func (c *chain) marker(at link) []byte {
	text := fmt.Appendf(nil, "%0*d %s ", seqDigits, at.seq, at.digits())
	return fmt.Appendf(text, "%s\n", c.sign(text))
}

func (c *chain) checkMarker(text []byte) (at link, authentic bool) {
	if len(text) != markerSize {
		return link{}, false
	}
	at.seq, _ = strconv.ParseUint(string(text[:seqDigits]), 10, 64) // the comparison covers it
	at.mac = digest(text[seqDigits+1:])
	if !hmac.Equal(text, c.marker(at)) {
		return link{}, false
	}
	return at, true
}

// readMarker returns nil if there is none.
func (l *Log) readMarker() ([]byte, error) {
	file, err := files.OpenShared(l.markerPath(), os.O_RDONLY)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, markerSize+1))
}

// advanceMarker moves the marker to a record that is on disk.
func (l *Log) advanceMarker(to link) error {
	text, err := l.readMarker()
	if err != nil {
		return err
	}
	at, authentic := l.chain.checkMarker(text)
	if !authentic {
		l.size = unknownSize // so that the next Append records the loss
		return nil
	}
	if at.seq >= to.seq {
		return nil
	}
	file, err := files.OpenShared(l.markerPath(), os.O_WRONLY)
	if err != nil {
		return err
	}
	_, err = file.Write(l.chain.marker(to))
	return errors.Join(err, file.Close())
}
