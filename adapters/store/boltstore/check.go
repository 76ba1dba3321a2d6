package boltstore

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"io/fs"
	"math"
	"os"

	"github.com/toolgate/toolgate/adapters/internal/files"
)

// Checking the pages takes time in proportion to the file's size, so a process does it once, and
// again only if something other than a commit has changed the file. To tell the two apart, each
// commit writes the file's size and modification time into a mark file.

func (s *Store) markPath() string { return s.path + ".mark" }

func markOf(info fs.FileInfo) string {
	return fmt.Sprintf("%020d %020d\n", info.Size(), info.ModTime().UnixNano())
}

// check looks for the damage that could harm this kind of access. The caller holds the store's lock.
func (s *Store) check(file *os.File, mode access) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if s.checked.Load() > int32(mode) {
		if mark, _ := os.ReadFile(s.markPath()); string(mark) == markOf(info) {
			return nil
		}
	}
	s.checked.Store(0)
	if err := checkFile(file, info, mode); err != nil {
		return err
	}
	s.checked.Store(int32(mode) + 1)
	return nil
}

// writeMark ignores failures, after which the next transaction checks the pages again.
func (s *Store) writeMark(file *os.File) {
	info, err := file.Stat()
	if err != nil {
		return
	}
	// The file is overwritten without truncation, which on some file systems forces a flush. All
	// marks have the same length.
	if mark, err := os.OpenFile(s.markPath(), os.O_WRONLY|os.O_CREATE, files.FileMode); err == nil {
		_, _ = mark.WriteString(markOf(info))
		_ = mark.Close()
	}
}

// damageError says what is wrong with the file.
type damageError string

func (d damageError) Error() string { return string(d) }

// These are the offsets of the fields in each of bbolt's two meta pages.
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

// checkFile refuses damage that bbolt would accept. bbolt turns an empty file into a new store,
// maps a truncated one, and silently goes back one commit if a meta page is bad.
func checkFile(file *os.File, info fs.FileInfo, mode access) error {
	switch {
	case !info.Mode().IsRegular():
		return errors.New("it is not a regular file")
	case info.Size() == 0:
		return damageError("it is empty")
	}
	var (
		offset int64
		latest [headerSize]byte
	)
	for range 2 {
		var header [headerSize]byte
		if _, err := file.ReadAt(header[:], offset); errors.Is(err, io.EOF) {
			return damageError("it is cut short")
		} else if err != nil {
			return err
		}
		sum := fnv.New64a()
		sum.Write(header[metaAt:checksumAt])
		if sum.Sum64() != u64(header[checksumAt:]) {
			return damageError("its header is wrong")
		}
		pageSize := int64(u32(header[pageSizeAt:]))
		if info.Size() < int64(u64(header[pageCountAt:]))*pageSize {
			return damageError("it is cut short")
		}
		if u64(header[commitAt:]) >= u64(latest[commitAt:]) {
			latest = header
		}
		offset = pageSize
	}
	p := pageChecker{file: file, size: uint64(offset), claimed: make([]bool, u64(latest[pageCountAt:])), checkLeaves: mode == writing}
	return p.check(u64(latest[rootAt:]), u64(latest[freeListAt:]))
}

const errBadPage = damageError("a page is not what it should be")

// bbolt's other pages have a header and then an array of elements.
const (
	kindAt, countAt, overflowAt = 8, 10, 12
	pageHeaderSize, elementSize = 16, 16
	bucketHeaderSize            = 16

	branchPage, leafPage, freeListPage = 0x01, 0x02, 0x10
)

func u16(b []byte) uint64 { return uint64(binary.NativeEndian.Uint16(b)) }
func u32(b []byte) uint64 { return uint64(binary.NativeEndian.Uint32(b)) }
func u64(b []byte) uint64 { return binary.NativeEndian.Uint64(b) }

// pageChecker looks for the damage that recovering from a panic cannot make harmless. A cycle
// overflows bbolt's stack, and with a wrong length or free list a commit would exhaust memory or
// overwrite live records.
type pageChecker struct {
	file    *os.File
	size    uint64
	claimed []bool
	// checkLeaves includes the tables' leaf pages, which are most of the file and cannot harm a
	// read. The free list is always checked, because a free page may be a stale branch.
	checkLeaves bool
}

func (p *pageChecker) check(root, freeList uint64) error {
	if _, err := p.tree(root, true); err != nil {
		return err
	}
	page, err := p.read(freeList)
	if err != nil {
		return err
	}
	count, ids := u16(page[countAt:]), page[pageHeaderSize:]
	if count == math.MaxUint16 {
		count, ids = u64(ids), ids[8:]
	}
	if u16(page[kindAt:]) != freeListPage || count > uint64(len(ids)/8) {
		return errBadPage
	}
	for i := range count {
		if !p.claim(u64(ids[8*i:])) {
			return errBadPage
		}
	}
	return nil
}

// claim marks a page as used, and reports whether it exists and was not used before.
func (p *pageChecker) claim(id uint64) bool {
	if id < 2 || id >= uint64(len(p.claimed)) || p.claimed[id] {
		return false
	}
	p.claimed[id] = true
	return true
}

// read claims a page and those that it overflows into.
func (p *pageChecker) read(id uint64) ([]byte, error) {
	if !p.claim(id) {
		return nil, errBadPage
	}
	page := make([]byte, p.size)
	if _, err := p.file.ReadAt(page, int64(id*p.size)); err != nil {
		return nil, err
	}
	overflow := u32(page[overflowAt:])
	for i := range overflow {
		if !p.claim(id + 1 + i) {
			return nil, errBadPage
		}
	}
	if u64(page) != id {
		return nil, errBadPage
	}
	page = append(page, make([]byte, overflow*p.size)...)
	_, err := p.file.ReadAt(page[p.size:], int64((id+1)*p.size))
	return page, err
}

// tree checks a page and all below it. The top tree's values are the tables.
func (p *pageChecker) tree(id uint64, top bool) (leaf bool, err error) {
	page, err := p.read(id)
	if err != nil {
		return false, err
	}
	if u16(page[kindAt:]) != branchPage {
		return true, p.leaf(page, top)
	}
	count := u16(page[countAt:])
	if count == 0 || pageHeaderSize+count*elementSize > uint64(len(page)) {
		return false, errBadPage
	}
	for i := range count {
		element := page[pageHeaderSize+i*elementSize:]
		child := u64(element[8:])
		if u32(element)+u32(element[4:]) > uint64(len(element)) {
			return false, errBadPage
		}
		if leaf && !top && !p.checkLeaves { // the siblings of a leaf are leaves too
			if !p.claim(child) {
				return false, errBadPage
			}
		} else if leaf, err = p.tree(child, top); err != nil {
			return false, err
		}
	}
	return false, nil
}

func (p *pageChecker) leaf(page []byte, top bool) error {
	if len(page) < pageHeaderSize || u16(page[kindAt:]) != leafPage || pageHeaderSize+u16(page[countAt:])*elementSize > uint64(len(page)) {
		return errBadPage
	}
	for i := range u16(page[countAt:]) {
		element := page[pageHeaderSize+i*elementSize:]
		isTable, start := u32(element) != 0, u32(element[4:])+u32(element[8:])
		end := start + u32(element[12:])
		if isTable != top || end > uint64(len(element)) {
			return errBadPage
		}
		if isTable {
			if err := p.table(element[start:end]); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *pageChecker) table(value []byte) error {
	if len(value) < bucketHeaderSize {
		return errBadPage
	}
	if root := u64(value); root != 0 {
		_, err := p.tree(root, false)
		return err
	}
	return p.leaf(value[bucketHeaderSize:], false) // a small table is kept inline
}
