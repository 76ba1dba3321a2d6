package redact

// class is a set of kinds of byte.
type class uint16

const (
	digit class = 1 << iota
	lower
	upper
	underscore
	dash
	dot
	plus
	slashOrEquals
	percent
	blank

	letter       = lower | upper
	alphanumeric = letter | digit
	word         = alphanumeric | underscore
	urlSafe      = word | dash
	dotted       = urlSafe | dot
	base64Text   = alphanumeric | plus | slashOrEquals
)

var classes = func() (table [256]class) {
	for c := range byte(26) {
		table['a'+c], table['A'+c], table['0'+c%10] = lower, upper, digit
	}
	table['_'], table['-'], table['.'], table['+'], table['%'] = underscore, dash, dot, plus, percent
	table['/'], table['='] = slashOrEquals, slashOrEquals
	table[' '], table['\t'], table['\r'], table['\n'] = blank, blank, blank, blank
	return table
}()

// at reports whether text has a byte of this class at an offset, which may be
// out of range.
func (c class) at(text []byte, offset int) bool {
	return uint(offset) < uint(len(text)) && classes[text[offset]]&c != 0
}

// end returns where the run of this class that starts at from ends.
func (c class) end(text []byte, from int) int {
	for c.at(text, from) {
		from++
	}
	return from
}

// start returns where the run of this class that ends at to starts.
func (c class) start(text []byte, to int) int {
	for c.at(text, to-1) {
		to--
	}
	return to
}

// byteAt returns 0 for an offset that is out of range.
func byteAt(text []byte, offset int) byte {
	if uint(offset) < uint(len(text)) {
		return text[offset]
	}
	return 0
}

// ones times a byte repeats it through a machine word.
const ones = 0x0101010101010101

// bytesBelow tests eight bytes at once. The lowest bit set in the result lies in
// the first byte that is below the limit.
func bytesBelow(eight, limit uint64) uint64 { return (eight - ones*limit) &^ eight & (ones * 0x80) }
