package boltstore

import (
	"encoding/binary"
	"math"
	"os"
)

const errBadPage = damage("a page is not what it should be")

// The layout of bbolt's other pages: a header, then an array of elements.
const (
	kindAt, countAt, overflowAt = 8, 10, 12
	pageHeaderSize, elementSize = 16, 16
	bucketHeaderSize            = 16

	branchPage, leafPage, freeListPage = 0x01, 0x02, 0x10
)

func u16(b []byte) uint64 { return uint64(binary.NativeEndian.Uint16(b)) }
func u32(b []byte) uint64 { return uint64(binary.NativeEndian.Uint32(b)) }
func u64(b []byte) uint64 { return binary.NativeEndian.Uint64(b) }

// pages looks for the damage that recovering from a panic cannot make harmless:
// a cycle, which overflows bbolt's stack, and a wrong length or free list, with
// which a commit would exhaust memory or overwrite live records.
type pages struct {
	file    *os.File
	size    uint64
	claimed []bool
	// thorough includes the tables' leaves, which are most of the file and cannot
	// harm a read. The free list always counts, since a free page may be a stale branch.
	thorough bool
}

func (p *pages) check(root, freeList uint64) error {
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

// claim reports whether a page exists and has had no other use.
func (p *pages) claim(id uint64) bool {
	if id < 2 || id >= uint64(len(p.claimed)) || p.claimed[id] {
		return false
	}
	p.claimed[id] = true
	return true
}

// read claims a page and those that it overflows into.
func (p *pages) read(id uint64) ([]byte, error) {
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
func (p *pages) tree(id uint64, top bool) (leaf bool, err error) {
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
		if leaf && !top && !p.thorough { // siblings are of one kind
			if !p.claim(child) {
				return false, errBadPage
			}
		} else if leaf, err = p.tree(child, top); err != nil {
			return false, err
		}
	}
	return false, nil
}

func (p *pages) leaf(page []byte, top bool) error {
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

func (p *pages) table(value []byte) error {
	if len(value) < bucketHeaderSize {
		return errBadPage
	}
	if root := u64(value); root != 0 {
		_, err := p.tree(root, false)
		return err
	}
	return p.leaf(value[bucketHeaderSize:], false) // a small table is kept inline
}
