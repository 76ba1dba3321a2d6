package boltstore

import (
	"errors"
	"hash/fnv"
	"io"
	"io/fs"
	"os"
)

// damage says what is wrong with the file.
type damage string

func (d damage) Error() string { return string(d) }

// Where bbolt keeps things in each of its first two pages.
const (
	metaAt      = 16
	pageSizeAt  = metaAt + 8
	rootAt      = metaAt + 16
	freeListAt  = metaAt + 32
	pageCountAt = metaAt + 40
	commitAt    = metaAt + 48
	checksumAt  = metaAt + 56
	headerSize  = checksumAt + 8
)

// checkFile refuses what bbolt would accept: it makes an empty file a new
// store, maps a truncated one, and answers a bad header by silently going back
// one commit.
func checkFile(file *os.File, info fs.FileInfo, mode access) error {
	switch {
	case !info.Mode().IsRegular():
		return errors.New("it is not a regular file")
	case info.Size() == 0:
		return damage("it is empty")
	}
	var (
		offset int64
		latest [headerSize]byte
	)
	for range 2 {
		var header [headerSize]byte
		if _, err := file.ReadAt(header[:], offset); errors.Is(err, io.EOF) {
			return damage("it is cut short")
		} else if err != nil {
			return err
		}
		sum := fnv.New64a()
		sum.Write(header[metaAt:checksumAt])
		if sum.Sum64() != u64(header[checksumAt:]) {
			return damage("its header is wrong")
		}
		pageSize := int64(u32(header[pageSizeAt:]))
		if info.Size() < int64(u64(header[pageCountAt:]))*pageSize {
			return damage("it is cut short")
		}
		if u64(header[commitAt:]) >= u64(latest[commitAt:]) {
			latest = header
		}
		offset = pageSize
	}
	p := pages{file: file, size: uint64(offset), claimed: make([]bool, u64(latest[pageCountAt:])), thorough: mode == writing}
	return p.check(u64(latest[rootAt:]), u64(latest[freeListAt:]))
}
