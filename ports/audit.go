package ports

import (
	"context"
	"iter"

	"github.com/toolgate/toolgate/core/store/audit"
)

// AuditLog records what happened.
type AuditLog interface {
	// Append returns once the records would survive the death of this process.
	// They reach the disk shortly after.
	Append(records ...audit.Record) error
}

// AuditTrail is an audit log that can also be read.
type AuditTrail interface {
	AuditLog
	// Records yields the matching records, oldest first: the last so many, or all if last is 0.
	Records(ctx context.Context, filter audit.Filter, last int) iter.Seq2[audit.Record, error]
	// Follow yields what Records would, and then each new matching record, until ctx ends.
	Follow(ctx context.Context, filter audit.Filter, last int) iter.Seq2[audit.Record, error]
	Verify(ctx context.Context) (audit.Report, error)
}

// AuditArchive is an audit log that can be moved whole, without its key. Its
// pieces are the marker of its end, which may be empty, and then its lines.
type AuditArchive interface {
	// Export yields the pieces. Each is valid only until the next is yielded.
	Export(ctx context.Context) iter.Seq2[[]byte, error]
	// Import replaces the log. Processes that are writing to it ask for their key again and
	// continue from its new end. If it is interrupted, it can be repeated.
	Import(ctx context.Context, pieces iter.Seq2[[]byte, error]) error
}
