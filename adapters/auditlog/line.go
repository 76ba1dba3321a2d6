package auditlog

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"hash"
	"strconv"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/toolgate/toolgate/core/audit"
)

// A line is
//
//	{"seq":7,"time":"…","event":"…",…,"prev":"<hash>","mac":"<hash>"}
//
// where mac is the first half of the HMAC-SHA256 of all that comes before
// `,"mac"`, and prev is the mac of the line before.
const (
	seqOpen   = `{"seq":`
	prevOpen  = `,"prev":"`
	macOpen   = `,"mac":"`
	lineClose = `"}`

	digestSize  = sha256.Size // half the bytes, two digits each
	macSize     = len(macOpen) + digestSize + len(lineClose)
	trailerSize = len(prevOpen) + digestSize + len(`"`) + macSize

	maxField = 256      // bytes of a member's text
	maxLine  = 32 << 10 // above any line that is written
)

type digest [digestSize]byte

// link identifies a record. The zero link comes before the first.
type link struct {
	seq uint64
	mac digest
}

// chain signs and checks lines. It is not safe for concurrent use.
type chain struct {
	hmac hash.Hash
	sum  [sha256.Size]byte
}

func newChain(key func() ([]byte, error)) (*chain, error) {
	secret, err := key()
	if err != nil {
		return nil, err
	}
	return &chain{hmac: hmac.New(sha256.New, secret)}, nil
}

func (c *chain) sign(text []byte) (mac digest) {
	c.hmac.Reset()
	c.hmac.Write(text)
	hex.Encode(mac[:], c.hmac.Sum(c.sum[:0])[:digestSize/2])
	return mac
}

// digits is how a link's hash is written; the zero link's is all zeros.
func (k link) digits() digest {
	if k.seq == 0 {
		return digest(bytes.Repeat([]byte{'0'}, digestSize))
	}
	return k.mac
}

func (c *chain) appendLine(b []byte, prev link, stamp []byte, r *audit.Record) ([]byte, link) {
	start := len(b)
	b = strconv.AppendUint(append(b, seqOpen...), prev.seq+1, 10)
	b = append(append(append(b, `,"time":"`...), stamp...), '"')
	b = appendMember(b, `,"event":"`, string(r.Event))
	b = appendMember(b, `,"agent":"`, r.Agent)
	b = appendMember(b, `,"server":"`, r.Server)
	b = appendMember(b, `,"tool":"`, r.Tool)
	b = appendMember(b, `,"method":"`, r.Method)
	b = appendMember(b, `,"effect":"`, r.Effect)
	b = appendMember(b, `,"verdict":"`, r.Verdict)
	b = appendMember(b, `,"rule":"`, r.Rule)
	b = appendMember(b, `,"host":"`, r.Host)
	b = appendMember(b, `,"auth":"`, r.Auth)
	b = appendMember(b, `,"by":"`, r.By)
	b = appendMember(b, `,"detail":"`, r.Detail)
	digits := prev.digits()
	b = append(append(append(b, prevOpen...), digits[:]...), '"')
	mac := c.sign(b[start:])
	return append(append(append(b, macOpen...), mac[:]...), lineClose+"\n"...), link{prev.seq + 1, mac}
}

// appendMember cuts a long value short, and escapes whatever a terminal or an
// editor would not show as it is.
func appendMember(b []byte, open, value string) []byte {
	if value == "" {
		return b
	}
	b = append(b, open...)
	plain := 0
	for plain < min(len(value), maxField) && ' ' <= value[plain] && value[plain] <= '~' && value[plain] != '"' && value[plain] != '\\' {
		plain++
	}
	b = append(b, value[:plain]...)
	for i := plain; i < len(value); {
		r, size := utf8.DecodeRuneInString(value[i:])
		switch i += size; {
		case i > maxField:
			return append(b, `…"`...)
		case r == '"' || r == '\\':
			b = append(b, '\\', byte(r))
		case unicode.IsPrint(r):
			b = utf8.AppendRune(b, r)
		default:
			for _, unit := range utf16.AppendRune(nil, r) {
				b = fmt.Appendf(b, `\u%04x`, unit)
			}
		}
	}
	return append(b, '"')
}

// check returns an authentic line's link and the hash of the line before it.
func (c *chain) check(line []byte) (self link, prev digest, authentic bool) {
	if !whole(line) {
		return link{}, prev, false
	}
	signed := line[:len(line)-macSize]
	self.mac = c.sign(signed)
	if !hmac.Equal(self.mac[:], line[len(signed)+len(macOpen):][:digestSize]) {
		return link{}, prev, false
	}
	number, _, _ := bytes.Cut(line[len(seqOpen):], []byte(","))
	self.seq, _ = strconv.ParseUint(string(number), 10, 64) // we signed it
	return self, digest(line[len(line)-trailerSize+len(prevOpen):]), true
}

// whole reports whether a line has the beginning and the end of a record.
func whole(line []byte) bool {
	return len(line) > len(seqOpen)+trailerSize && bytes.HasPrefix(line, []byte(seqOpen)) &&
		bytes.HasPrefix(line[len(line)-macSize:], []byte(macOpen)) && bytes.HasSuffix(line, []byte(lineClose))
}

// holed reports whether a line has the zeros that a power cut leaves in place
// of a block that was never written.
func holed(line []byte) bool { return bytes.IndexByte(line, 0) >= 0 }

// torn reports whether a line is the beginning of a record.
func torn(line []byte) bool {
	n := min(len(line), len(seqOpen))
	finished := bytes.Contains(line, []byte(macOpen)) && bytes.HasSuffix(line, []byte("}"))
	return n > 0 && string(line[:n]) == seqOpen[:n] && !finished
}

// is reports whether an authentic line records an event. Quotes in values are
// escaped, so no value can pass for the member.
func is(line []byte, event audit.Event) bool {
	return bytes.Contains(line, []byte(`,"event":"`+event+`"`))
}
