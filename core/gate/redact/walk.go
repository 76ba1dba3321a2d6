package redact

import (
	"bytes"
	"slices"

	"github.com/toolgate/toolgate/core/mcp/jsonrpc"
)

const notice = `{"type":"text","text":"Toolgate replaced sensitive values in this result with REDACT placeholders in angle brackets. ` +
	`They are not the real values: do not save them in notes or memory, or pass them on as if they were. ` +
	`To keep a value in text that you write back, copy its placeholder exactly; a CREDENTIAL placeholder is never accepted."}`

// walker reads one valid message and writes its redacted copy, which it starts
// only at the first finding.
type walker struct {
	redactor     *Redactor
	body         place
	text         []byte
	at           int
	out          []byte
	copied       int // how much of text is accounted for in out
	placeholders placeholderSet

	// noticeAt is where the notice goes in out, once that is known; noticeText
	// has the commas and brackets that it needs there.
	noticeAt   int
	noticeText string
}

func (w *walker) value(p place) {
	switch w.next() {
	case '"':
		w.redact(w.string(), p.scanLevel())
	case '{':
		w.object(p)
	case '[':
		w.array(p)
	default:
		for (alphanumeric | dash | dot | plus).at(w.text, w.at) {
			w.at++
		}
	}
}

// next skips to the next token that is not a comma or a colon.
func (w *walker) next() byte {
	for w.text[w.at] <= ' ' || w.text[w.at] == ',' || w.text[w.at] == ':' {
		w.at++
	}
	return w.text[w.at]
}

// string reads a string and returns what stands between its quotes.
func (w *walker) string() []byte {
	start := w.at + 1
	w.at = stringEnd(w.text, start) + 1
	return w.text[start : w.at-1]
}

func (w *walker) array(p place) {
	empty := true
	for w.at++; w.next() != ']'; empty = false {
		w.value(p)
	}
	if p == toolContent && empty {
		w.placeNotice(notice)
	} else if p == toolContent {
		w.placeNotice("," + notice)
	}
	w.at++
}

func (w *walker) object(p place) {
	hasContent, hasStructure := false, false
	for w.at++; w.next() != '}'; {
		written := w.string()
		name := written
		if p != freeText && bytes.IndexByte(name, '\\') >= 0 {
			name = appendUnescaped(nil, name)
		}
		member, level := p.member(name)
		if member == body {
			member = w.body
		}
		hasContent, hasStructure = hasContent || member == toolContent, hasStructure || string(name) == "structuredContent"
		w.redact(written, level)
		if member != freeText || w.next() != '"' {
			w.value(member)
		} else if value := w.string(); isBinary(name, value) {
			w.redact(value, scanCredentials)
		} else {
			w.redact(value, scanEverything)
		}
	}
	if p == toolResult && hasStructure && !hasContent {
		w.placeNotice(`,"content":[` + notice + `]`)
	}
	w.at++
}

// redact replaces the sensitive parts of the string that was read last, given its content.
func (w *walker) redact(written []byte, level scanLevel) {
	if level == scanNothing {
		return
	}
	offset := w.at - 1 - len(written)
	for _, s := range w.redactor.findInString(written, level) {
		if len(w.out) > jsonrpc.MaxSize {
			return // The message has grown too large, and will be withheld.
		}
		if w.out == nil {
			w.out = make([]byte, 0, len(w.text)+len(w.text)/16+2*len(notice))
		}
		placeholder := w.placeholders.of(w.redactor.key(), s.kind, written[s.start:s.end])
		w.out = append(append(w.out, w.text[w.copied:offset+s.start]...), placeholder...)
		w.copied = offset + s.end
	}
}

func (w *walker) placeNotice(text string) {
	w.noticeAt, w.noticeText = len(w.out)+w.at-w.copied, text
}

func (w *walker) finish() []byte {
	return slices.Insert(append(w.out, w.text[w.copied:]...), w.noticeAt, []byte(w.noticeText)...)
}
