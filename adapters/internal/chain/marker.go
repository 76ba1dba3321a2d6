package chain

import (
	"crypto/hmac"
	"fmt"
	"strconv"
)

const seqDigits = 20

// MarkerSize is the size of every marker.
const MarkerSize = seqDigits + 2*(1+digestSize) + 1

// Marker is one line: a record's number and hash, and the keyed hash of both.
// Kept apart from the log, it is how records cut from the end are missed.
func (c *Chain) Marker(at Link) []byte {
	text := fmt.Appendf(nil, "%0*d %s ", seqDigits, at.Seq, at.digits())
	return fmt.Appendf(text, "%s\n", c.sign(text))
}

// CheckMarker returns the record that an authentic marker names.
func (c *Chain) CheckMarker(text []byte) (at Link, authentic bool) {
	if len(text) != MarkerSize {
		return Link{}, false
	}
	at.Seq, _ = strconv.ParseUint(string(text[:seqDigits]), 10, 64) // the comparison covers it
	at.mac = digest(text[seqDigits+1:])
	if !hmac.Equal(text, c.Marker(at)) {
		return Link{}, false
	}
	return at, true
}
