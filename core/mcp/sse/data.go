package sse

import "bytes"

// Limits bound the memory that an event's data takes.
type Limits struct {
	// Max is the size of the largest data that is kept.
	Max int
	// Overflow, if set, is shown all the data of a larger event, part by part.
	Overflow func(part []byte)
	// Reserve, if set, is called once for an event whose data is about to pass
	// Large bytes. It may block, and its error ends the reading.
	Reserve func() error
	Large   int
}

// data gathers one event's data in pieces that are joined once, so that a large
// event is not copied again each time it outgrows its buffer.
type data struct {
	Limits
	begun  bool
	size   int
	pieces [][]byte
	last   []byte
}

func (d *data) beginLine() error {
	if d.begun {
		return d.add([]byte("\n"))
	}
	d.begun = true
	return nil
}

func (d *data) add(part []byte) error {
	if len(part) > d.Max-d.size {
		d.overflow(part)
		return nil
	}
	if d.Reserve != nil && d.size <= d.Large && d.size+len(part) > d.Large {
		if err := d.Reserve(); err != nil {
			return err
		}
	}
	if len(d.last) >= bufferSize/2 && len(part) > 0 {
		d.pieces, d.last = append(d.pieces, d.last), nil
	}
	d.size, d.last = d.size+len(part), append(d.last, part...)
	return nil
}

func (d *data) overflow(part []byte) {
	if d.Overflow != nil {
		for _, piece := range d.pieces {
			d.Overflow(piece)
		}
		d.Overflow(d.last)
		d.Overflow(part)
	}
	d.size, d.pieces, d.last = d.Max+1, nil, nil
}

func (d *data) take() (text []byte, tooLarge bool) {
	text, tooLarge = d.last, d.size > d.Max
	if d.pieces != nil {
		text = bytes.Join(append(d.pieces, d.last), nil)
	}
	*d = data{Limits: d.Limits}
	return text, tooLarge
}
