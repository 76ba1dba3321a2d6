package chain

import (
	"slices"
	"strconv"

	"github.com/toolgate/toolgate/core/rawjson"
	"github.com/toolgate/toolgate/core/store/audit"
)

// Verifier checks a log that is given to it line by line.
type Verifier struct {
	chain        *Chain
	marked       Link
	markerIntact bool
	report       audit.Report

	file string
	line int
	last Link // the authentic record with the highest number

	bad             badRun
	crashCandidates []int // the findings that a crash explains if their records were not yet synced
	gaps            []int // the findings of missing records, which may still appear out of order
}

// badRun describes the lines since the last authentic one. Together they make one finding.
type badRun struct {
	lines          uint64
	torn, hasZeros bool // whether all of them are torn, and whether any has zeros
}

func (v *Verifier) addFinding(flaw audit.Flaw, seq, through uint64) {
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
	if !v.bad.torn && !v.bad.hasZeros {
		end = max(end, v.last.Seq+v.bad.lines)
	}
	v.reportGap(end + 1)
	v.attributeToCrash(v.marked.Seq)
	if !v.markerIntact {
		v.file, v.line = markerFile, 1
		v.addFinding(audit.MarkerLost, v.last.Seq+1, v.last.Seq+1)
	}
	return v.report
}

// Visit takes the next line, and the place that a finding about it would name.
func (v *Verifier) Visit(file string, number int, line []byte) {
	v.file, v.line = file, number
	self, prev, authentic := v.chain.check(line)
	if !authentic {
		if v.bad.lines == 0 {
			v.addFinding(audit.Edited, v.last.Seq+1, v.last.Seq+1)
			v.bad.torn = true
		}
		v.bad = badRun{v.bad.lines + 1, v.bad.torn && Torn(line), v.bad.hasZeros || HasZeros(line)}
		return
	}
	v.report.Records++
	recovered := HasEvent(line, audit.LogRecovered)
	// A process that dies tears only the last line, so the next writer saw it.
	v.bad.torn = v.bad.torn && recovered
	v.reportGap(self.Seq)
	if self.Seq <= v.last.Seq {
		v.misplaced(self.Seq)
		return
	}
	if self.Seq == v.last.Seq+1 && prev != v.last.digits() || self.Seq == v.marked.Seq && self != v.marked {
		v.addFinding(audit.Edited, self.Seq, self.Seq) // authentic, but from another chain
	}
	if recovered {
		detail, _ := rawjson.Value(line).Get("detail").Text()
		if synced, err := strconv.ParseUint(detail, 10, 64); err == nil {
			v.attributeToCrash(synced)
		}
	}
	if HasEvent(line, audit.LogMarkerLost) {
		v.addFinding(audit.MarkerLost, self.Seq, self.Seq)
	}
	v.last = self
}

// reportGap adds findings for the records between the last one and seq.
func (v *Verifier) reportGap(seq uint64) {
	next := v.last.Seq + 1
	if v.bad.lines > 0 {
		index := len(v.report.Findings) - 1
		if v.bad.torn || v.bad.hasZeros {
			v.crashCandidates = append(v.crashCandidates, index)
		}
		if next += v.bad.lines; v.bad.hasZeros || next > seq { // zeros may have replaced any number of records
			next = seq
		}
		finding := &v.report.Findings[index]
		finding.Through = max(finding.Seq, next-1)
		v.bad = badRun{}
	}
	if seq > next {
		v.gaps = append(v.gaps, len(v.report.Findings))
		v.addFinding(audit.Removed, next, seq-1)
	}
}

// attributeToCrash reclassifies as torn the damage that lies after the last synced record.
func (v *Verifier) attributeToCrash(synced uint64) {
	for _, index := range v.crashCandidates {
		if finding := &v.report.Findings[index]; finding.Seq > synced {
			finding.Flaw = audit.Torn
		}
	}
	v.crashCandidates = nil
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
	v.addFinding(audit.Reordered, seq, seq)
}
