package auditlog

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/toolgate/toolgate/core/audit"
	"github.com/toolgate/toolgate/core/rawjson"
)

// Verify checks every file of the log while writers go on. An error means that
// it could not check; the verdict is the report's [audit.Report.Err].
func (l *Log) Verify(ctx context.Context) (report audit.Report, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("verify the audit log %s: %w", l.path, err)
		}
	}()
	log, err := l.snapshot()
	if err != nil {
		return report, err
	}
	defer log.close()
	if log.marker == nil && !slices.ContainsFunc(log.segments, func(s segment) bool { return s.file == nil || s.size > 0 }) {
		return report, nil // nothing was ever written, so there may be no key either
	}

	v := verifier{file: l.path}
	if v.chain, err = newChain(l.key); err != nil {
		return report, err
	}
	var markerIntact bool
	v.marked, markerIntact = v.chain.checkMarker(log.marker)
	for _, s := range log.segments {
		v.file, v.line = s.path, 0
		if err := s.forward(0, func(line []byte) bool { v.visit(line); return ctx.Err() == nil }); err != nil {
			return report, err
		}
	}
	if err := ctx.Err(); err != nil {
		return report, err
	}
	v.line++
	end := v.marked.seq
	if !v.run.torn && !v.run.holed {
		end = max(end, v.last.seq+v.run.lines)
	}
	v.reach(end + 1)
	v.excuse(v.marked.seq)
	if !markerIntact {
		v.file, v.line = l.markerPath(), 1
		v.note(audit.MarkerLost, v.last.seq+1, v.last.seq+1)
	}
	return v.report, nil
}

type verifier struct {
	chain  *chain
	marked link
	report audit.Report

	file string
	line int
	last link // the furthest authentic record

	run       run
	excusable []int // findings that a crash explains if they were not yet synced
	gaps      []int // findings of removed records, which may yet turn up
}

// run is the lines since the last authentic one. They make one finding.
type run struct {
	lines       uint64
	torn, holed bool // all of them; any of them
}

func (v *verifier) note(flaw audit.Flaw, seq, through uint64) {
	v.report.Findings = append(v.report.Findings, audit.Finding{Flaw: flaw, File: v.file, Line: v.line, Seq: seq, Through: through})
}

func (v *verifier) visit(line []byte) {
	v.line++
	self, prev, authentic := v.chain.check(line)
	if !authentic {
		if v.run.lines == 0 {
			v.note(audit.Edited, v.last.seq+1, v.last.seq+1)
			v.run.torn = true
		}
		v.run = run{v.run.lines + 1, v.run.torn && torn(line), v.run.holed || holed(line)}
		return
	}
	v.report.Records++
	recovered := is(line, audit.LogRecovered)
	// A process that dies tears only the last line, so the next writer saw it.
	v.run.torn = v.run.torn && recovered
	v.reach(self.seq)
	if self.seq <= v.last.seq {
		v.misplaced(self.seq)
		return
	}
	if self.seq == v.last.seq+1 && prev != v.last.digits() || self.seq == v.marked.seq && self != v.marked {
		v.note(audit.Edited, self.seq, self.seq) // authentic, but from another chain
	}
	if recovered {
		detail, _ := rawjson.Value(line).Get("detail").Text()
		if synced, err := strconv.ParseUint(detail, 10, 64); err == nil {
			v.excuse(synced)
		}
	}
	if is(line, audit.LogMarkerLost) {
		v.note(audit.MarkerLost, self.seq, self.seq)
	}
	v.last = self
}

// reach accounts for the records between the last one and seq.
func (v *verifier) reach(seq uint64) {
	next := v.last.seq + 1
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
func (v *verifier) excuse(synced uint64) {
	for _, index := range v.excusable {
		if finding := &v.report.Findings[index]; finding.Seq > synced {
			finding.Flaw = audit.Torn
		}
	}
	v.excusable = nil
}

// misplaced handles a record that comes too late, or again.
func (v *verifier) misplaced(seq uint64) {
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
