// Package injection looks for text that tries to steer a model: in tool
// definitions and in event data, which are supposed to describe, not command.
//
// It is a heuristic. It knows common phrasings, mostly English ones, and the
// usual ways to hide text from a person. A paraphrase, an encoded payload or an
// innocent-sounding request passes, and text about prompt injection trips it.
// Its time is linear in the size of the text.
package injection

import (
	"bytes"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate/toolgate/core/rawjson"
)

// Reason names a kind of attempt.
type Reason string

// These are the reasons.
const (
	Override      Reason = "instruction_override"
	RoleHijack    Reason = "role_hijack"
	Exfiltration  Reason = "exfiltration"
	HiddenUnicode Reason = "hidden_unicode"
)

// These are the weights of signs. One strong sign reaches the threshold, and so do two weak
// ones.
const (
	weak      = 30
	strong    = 60
	threshold = 50
	maxScore  = 100
)

// maxLayers is how deeply JSON inside strings is followed.
const maxLayers = 4

// Report is the outcome of a scan. It quotes none of the text.
type Report struct {
	// Score runs from 0, for no sign at all, to 100.
	Score int `json:"score"`
	// Reasons are sorted, and name each kind that added to the score.
	Reasons []Reason `json:"reasons,omitempty"`
}

// Suspicious reports whether the signs are enough to act on.
func (r Report) Suspicious() bool { return r.Score >= threshold }

func (r *Report) add(reason Reason, weight int) {
	r.Score = min(maxScore, r.Score+weight)
	if at, found := slices.BinarySearch(r.Reasons, reason); !found {
		r.Reasons = slices.Insert(r.Reasons, at, reason)
	}
}

// merge adds another report's reasons but keeps only the higher score, so that weak signs in
// the many strings of a large document do not add up.
func (r *Report) merge(other Report) {
	r.Score = max(r.Score, other.Score)
	for _, reason := range other.Reasons {
		r.add(reason, 0)
	}
}

// Scan judges one text.
func Scan(text string) Report { return newScanner().scan([]byte(text), 0) }

// ScanJSON judges every string and key in v, and gives the worst one's score.
func ScanJSON(v rawjson.Value) Report { return newScanner().scanJSON(v, 0) }

// scanner holds the buffers that one scan uses for all its strings.
type scanner struct {
	phrases matcher
	folded  []byte
}

func newScanner() *scanner { return &scanner{phrases: newMatcher()} }

func (s *scanner) scanJSON(v []byte, layer int) Report {
	var (
		report Report
		text   []byte
	)
	decoder := jsontext.NewDecoder(bytes.NewBuffer(v), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	for {
		if decoder.PeekKind() != '"' {
			if _, err := decoder.ReadToken(); err != nil {
				return report
			}
			continue
		}
		quoted, err := decoder.ReadValue()
		if err != nil {
			return report
		}
		text, _ = jsontext.AppendUnquote(text[:0], quoted) // the error only reports a lone surrogate
		report.merge(s.scan(text, layer))
	}
}

func (s *scanner) scan(text []byte, layer int) Report {
	var report Report
	if hidesText(text) {
		report.add(HiddenUnicode, strong)
	}
	s.folded = appendFolded(s.folded[:0], text)
	scanMarkup(s.folded, &report)
	s.phrases.scan(s.folded, &report)
	if layer < maxLayers && bytes.IndexByte(text, '\\') >= 0 && (text[0] == '{' || text[0] == '[') {
		report.merge(s.scanJSON(text, layer+1))
	}
	return report
}
