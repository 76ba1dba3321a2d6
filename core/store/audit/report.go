package audit

import "fmt"

// Flaw is a way in which a log differs from what was written.
type Flaw string

// The flaws. All but Torn mean that somebody or something changed the log.
const (
	Torn       Flaw = "torn"
	Edited     Flaw = "edited"
	Removed    Flaw = "removed"
	Reordered  Flaw = "reordered"
	MarkerLost Flaw = "marker_lost"
)

// Finding is a flaw and its place.
type Finding struct {
	Flaw Flaw   `json:"flaw"`
	File string `json:"file"`
	Line int    `json:"line"`
	// Seq is the number of the record that belongs there, and Through that of
	// the last one affected.
	Seq     uint64 `json:"seq"`
	Through uint64 `json:"through"`
}

func (f Finding) String() string {
	subject := fmt.Sprintf("record %d was", f.Seq)
	if f.Through > f.Seq {
		subject = fmt.Sprintf("records %d to %d were", f.Seq, f.Through)
	}
	what := subject + " " + string(f.Flaw)
	switch f.Flaw {
	case Torn:
		what = subject + " torn by a crash, which is not tampering"
	case Edited:
		what += ", or written with another key"
	case MarkerLost:
		what = fmt.Sprintf("the marker of the log's end was removed or altered, so records after %d may have been cut off", f.Seq-1)
	case Removed, Reordered:
	}
	return fmt.Sprintf("%s:%d: %s", f.File, f.Line, what)
}

// Report is the outcome of verifying a log.
type Report struct {
	Records  int       `json:"records"`  // those that are authentic
	Findings []Finding `json:"findings"` // in the log's order
}

// Err names the first finding that a crash does not explain, if there is one.
func (r Report) Err() error {
	for _, finding := range r.Findings {
		if finding.Flaw != Torn {
			return fmt.Errorf("the audit log is not as it was written: %s", finding)
		}
	}
	return nil
}
