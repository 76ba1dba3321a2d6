package auditlog

import (
	"context"
	"fmt"
	"slices"

	"github.com/toolgate/toolgate/adapters/internal/chain"
	"github.com/toolgate/toolgate/core/store/audit"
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

	signer, err := chain.New(l.key)
	if err != nil {
		return report, err
	}
	v, file, number := signer.Verifier(log.marker), l.path, 0
	for _, s := range log.segments {
		file, number = s.path, 0
		if err := s.forward(0, func(line []byte) bool { number++; v.Visit(file, number, line); return ctx.Err() == nil }); err != nil {
			return report, err
		}
	}
	if err := ctx.Err(); err != nil {
		return report, err
	}
	return v.Report(file, number+1, l.markerPath()), nil
}
