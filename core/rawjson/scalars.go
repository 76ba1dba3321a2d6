package rawjson

import (
	"encoding/binary"
	"math/bits"
)

// The functions in this file return the offset at which a scalar ends. If it is not
// valid, they return the offset of the first wrong byte, or the length of the text.

func literalEnd(text []byte, at int, literal string) (end int, valid bool) {
	for i := range len(literal) {
		if at+i == len(text) || text[at+i] != literal[i] {
			return at + i, false
		}
	}
	return at + len(literal), true
}

func numberEnd(text []byte, at int) (end int, valid bool) {
	accept := func(a, b byte) bool {
		found := at < len(text) && (text[at] == a || text[at] == b)
		if found {
			at++
		}
		return found
	}
	digits := func() bool {
		start := at
		for at < len(text) && '0' <= text[at] && text[at] <= '9' {
			at++
		}
		return at > start
	}
	accept('-', '-')
	valid = accept('0', '0') || digits()
	if valid && accept('.', '.') {
		valid = digits()
	}
	if valid && accept('e', 'E') {
		accept('+', '-')
		valid = digits()
	}
	return at, valid
}

// stringEnd reads a string whose content starts at an offset. It does not check for UTF-8.
//
// Text without escapes is passed over eight bytes at a time. Where there is one escape there
// are usually more, so a stretch from there on goes through an automaton, which has no branch
// for the processor to mispredict.
func stringEnd(text []byte, at int) (end int, valid bool) {
	const stretch = 512
	state := inText
	for state < closed && at < len(text) {
		if state == inText {
			if at = plainEnd(text, at); at < len(text) && text[at] == '"' {
				return at + 1, true
			}
		}
		var read int
		state, read = state.read(text[at:min(len(text), at+stretch)])
		at += read
	}
	if state == broken {
		return at - 1, false
	}
	return at, state == closed
}

// plainEnd returns the offset of the first quote, backslash or control character. It may stop
// earlier if fewer than eight bytes are left.
func plainEnd(text []byte, at int) int {
	const long = 32
	rest := text[at:]
	for start := len(rest); len(rest) >= 8; rest = rest[8:] {
		if found := specialBytes(rest); found != 0 {
			return len(text) - len(rest) + bits.TrailingZeros64(found)/8
		}
		if start-len(rest) == long {
			for len(rest) >= 8+long && specialBytes(rest[8:])|specialBytes(rest[16:])|specialBytes(rest[24:])|specialBytes(rest[32:]) == 0 {
				rest = rest[long:]
			}
		}
	}
	return len(text) - len(rest)
}

// specialBytes tests the first eight bytes of text. The lowest bit set in the result lies in the
// first of them that is a quote, a backslash or a control character.
func specialBytes(text []byte) uint64 {
	const ones = 0x0101010101010101
	eight := binary.LittleEndian.Uint64(text)
	// Flipping one bit swaps the quote with the space, which puts it next to the control characters.
	quoteOrControl := (eight ^ ones*('"'^' ')) - ones*(' '+1)
	backslash := (eight ^ ones*'\\') - ones
	return (quoteOrControl | backslash) &^ eight & (ones * 0x80)
}

// stringState is a state of the automaton that reads a string's content. Its value is the
// position of the state's bits in a row of [transitions], so that a step is a single shift.
type stringState uint64

const (
	stateBits = 6
	stateMask = 1<<stateBits - 1
)

const (
	inText stringState = iota * stateBits
	afterBackslash
	needFourDigits
	needThreeDigits
	needTwoDigits
	needOneDigit
	closed // No byte leads out of this state or the next.
	broken
)

// after defines the automaton.
func (s stringState) after(c byte) stringState {
	switch s {
	case inText:
		switch {
		case c == '"':
			return closed
		case c == '\\':
			return afterBackslash
		case c >= ' ':
			return inText
		}
	case afterBackslash:
		switch c {
		case '"', '\\', '/', 'b', 'f', 'n', 'r', 't':
			return inText
		case 'u':
			return needFourDigits
		}
	case needFourDigits, needThreeDigits, needTwoDigits, needOneDigit:
		if '0' <= c && c <= '9' || 'a' <= c && c <= 'f' || 'A' <= c && c <= 'F' {
			return (s + stateBits) % closed // After the last digit, that is inText.
		}
	case closed:
		return closed
	}
	return broken
}

// transitions has a row for each byte, with the state that follows each state.
var transitions = func() (rows [256]stringState) {
	for c := range rows {
		for s := inText; s <= broken; s += stateBits {
			rows[c] |= s.after(byte(c)) << s
		}
	}
	return rows
}()

// step is [stringState.after] by table, but only the lowest bits of its result are the state.
func (s stringState) step(c byte) stringState { return transitions[c] >> (s & stateMask) }

// read runs the automaton until the string is closed or broken, or text ends. It returns the
// state that it has reached, and how many bytes led there.
func (s stringState) read(text []byte) (stringState, int) {
	rest := text
	for ; len(rest) >= 8; rest = rest[8:] {
		next := s.step(rest[0]).step(rest[1]).step(rest[2]).step(rest[3]).step(rest[4]).step(rest[5]).step(rest[6]).step(rest[7])
		if next&stateMask >= closed {
			break
		}
		s = next
	}
	for s &= stateMask; len(rest) > 0 && s < closed; rest = rest[1:] {
		s = s.step(rest[0]) & stateMask
	}
	return s, len(text) - len(rest)
}
