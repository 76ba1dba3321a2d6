package auditlog

import (
	"errors"
	"io"
	"io/fs"
	"os"

	"github.com/toolgate/toolgate/adapters/internal/chain"
	"github.com/toolgate/toolgate/adapters/internal/files"
)

// The marker is made before the first record and is never ahead of the disk. Its
// fixed size, within one sector, lets it be overwritten in place, even on a
// full disk. It is read and written under the log's lock.
func (l *Log) markerPath() string { return l.path + ".head" }

// readMarker returns nil if there is none.
func (l *Log) readMarker() ([]byte, error) {
	file, err := files.OpenShared(l.markerPath(), os.O_RDONLY)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, chain.MarkerSize+1))
}

// advanceMarker moves the marker to a record that is on disk.
func (l *Log) advanceMarker(to chain.Link) error {
	text, err := l.readMarker()
	if err != nil {
		return err
	}
	at, authentic := l.chain.CheckMarker(text)
	if !authentic {
		l.size = unknownSize // so that the next Append records the loss
		return nil
	}
	if at.Seq >= to.Seq {
		return nil
	}
	file, err := files.OpenShared(l.markerPath(), os.O_WRONLY)
	if err != nil {
		return err
	}
	_, err = file.Write(l.chain.Marker(to))
	return errors.Join(err, file.Close())
}
