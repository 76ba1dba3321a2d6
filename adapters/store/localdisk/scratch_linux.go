package localdisk

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/toolgate/toolgate/adapters/internal/files"
)

// writeScratch writes a file that has no name, so that not even a crash leaves a trace.
func writeScratch(dir string) error {
	file, err := os.OpenFile(dir, os.O_WRONLY|unix.O_TMPFILE, files.FileMode)
	if errors.Is(err, errors.ErrUnsupported) { // as on NFS
		return writeNamedScratch(dir)
	} else if err != nil {
		return err
	}
	return fillBlock(file)
}
