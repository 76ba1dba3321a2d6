package chain

import (
	"slices"
	"strconv"

	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/store/audit"
)

// Verifier judges a log that is shown to it line by line.
type Verifier struct {
	chain        *Chain
	marked       Link
	markerIntact bool
	report       audit.Report

	file string
	line int
	last Link // the furthest authentic record

	run       run
	excusable []int // findings that a crash explains if they were not yet synced
	gaps      []int // findings of removed records, which may yet turn up
}

// run is the lines since the last authentic one. They make one finding.
type run struct {
	lines       uint64
	torn, holed bool // all of them; any of them
}

func (v *Verifier) note(flaw audit.Flaw, seq, through uint64) {
	v.report.Findings = append(v.report.Findings, audit.Finding{Flaw: flaw, File: v.file, Line: v.line, Seq: seq, Through: through})
}

// Verifier begins with the marker, which must have been read before any line.
func (c *Chain) Verifier(marker []byte) *Verifier {
	v := &Verifier{chain: c}
	v.marked, v.markerIntact = c.CheckMarker(marker)
	return v
}

// Report ends the verification. It is told where the next line would be, and where the marker is.
func (v *Verifier) Report(file string, number int, markerFile string) audit.Report {
	v.file, v.line = file, number
	end := v.marked.Seq
	if !v.run.torn && !v.run.holed {
		end = max(end, v.last.Seq+v.run.lines)
	}
	v.reach(end + 1)
	v.excuse(v.marked.Seq)
	if !v.markerIntact {
		v.file, v.line = markerFile, 1
		v.note(audit.MarkerLost, v.last.Seq+1, v.last.Seq+1)
	}
	return v.report
}

// Visit takes the next line, and the place that a finding about it would name.
func (v *Verifier) Visit(file string, number int, line []byte) {
	v.file, v.line = file, number
	self, prev, authentic := v.chain.check(line)
	if !authentic {
		if v.run.lines == 0 {
			v.note(audit.Edited, v.last.Seq+1, v.last.Seq+1)
			v.run.torn = true
		}
		v.run = run{v.run.lines + 1, v.run.torn && Torn(line), v.run.holed || HasZeros(line)}
		return
	}
	v.report.Records++
	recovered := HasEvent(line, audit.LogRecovered)
	// A process that dies tears only the last line, so the next writer saw it.
	v.run.torn = v.run.torn && recovered
	v.reach(self.Seq)
	if self.Seq <= v.last.Seq {
		v.misplaced(self.Seq)
		return
	}
	if self.Seq == v.last.Seq+1 && prev != v.last.digits() || self.Seq == v.marked.Seq && self != v.marked {
		v.note(audit.Edited, self.Seq, self.Seq) // authentic, but from another chain
	}
	if recovered {
		detail, _ := rawjson.Value(line).Get("detail").Text()
		if synced, err := strconv.ParseUint(detail, 10, 64); err == nil {
			v.excuse(synced)
		}
	}
	if HasEvent(line, audit.LogMarkerLost) {
		v.note(audit.MarkerLost, self.Seq, self.Seq)
	}
	v.last = self
}

// reach accounts for the records between the last one and seq.
func (v *Verifier) reach(seq uint64) {
	next := v.last.Seq + 1
	if v.run.lines > 0 {
		index := len(v.report.Findings) - 1
		if v.run.torn || v.run.holed {
			v.excusable = append(v.excusable, index)
		}
		if next += v.run.lines; v.run.holed || next > seq { // a hole may span any number
			next = seq
		}
		finding := &v.report.Findings[index]
		finding.Through = max(finding.Seq, next-1)
		v.run = run{}
	}
	if seq > next {
		v.gaps = append(v.gaps, len(v.report.Findings))
		v.note(audit.Removed, next, seq-1)
	}
}

// excuse puts down to a crash the damage that lies after the last synced record.
func (v *Verifier) excuse(synced uint64) {
	for _, index := range v.excusable {
		if finding := &v.report.Findings[index]; finding.Seq > synced {
			finding.Flaw = audit.Torn
		}
	}
	v.excusable = nil
}

// misplaced handles a record that comes too late, or again.
func (v *Verifier) misplaced(seq uint64) {
	at, found := slices.BinarySearchFunc(v.gaps, seq, func(index int, seq uint64) int {
		switch gap := v.report.Findings[index]; {
		case gap.Through < seq:
			return -1
		case gap.Seq > seq:
			return 1
		}
		return 0
	})
	if found {
		v.report.Findings[v.gaps[at]].Flaw = audit.Reordered
		return
	}
	v.note(audit.Reordered, seq, seq)
}
