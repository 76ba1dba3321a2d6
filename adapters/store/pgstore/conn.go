package pgstore

import (
	"context"
	"encoding/binary"
	"errors"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// statement is SQL with its arguments in PostgreSQL's binary form.
type statement struct {
	text string
	args [][]byte
}

func sql(text string, args ...[]byte) statement { return statement{text, args} }

// rows is a statement's result, in the same form.
type rows [][][]byte

// bytea differs from a conversion in that it is never NULL.
func bytea[T string | []byte](value T) []byte { return append([]byte{}, value...) }

func bigint(n int64) []byte { return binary.BigEndian.AppendUint64(nil, uint64(n)) }

// byteas is an array of one dimension.
func byteas(values [][]byte) (array []byte) {
	const byteaType = 17
	for _, word := range []int{1, 0, byteaType, len(values), 1} {
		array = binary.BigEndian.AppendUint32(array, uint32(word))
	}
	for _, value := range values {
		array = append(binary.BigEndian.AppendUint32(array, uint32(len(value))), value...)
	}
	return array
}

func asBigint(value []byte) int64 { return int64(binary.BigEndian.Uint64(value)) }

func (r rows) yes() bool { return r[0][0][0] != 0 }

// conn is one connection. It uses the driver's lowest layer alone, so that a
// program that never connects has little to load.
type conn struct {
	*pgconn.PgConn
	prepared map[string]string // names, by their SQL
	bare     bool              // the schema is not there and may not be made, so every result is empty
}

// run makes one round trip, however many statements there are and whether or not
// they were prepared before. Any failure closes the connection.
func (c *conn) run(ctx context.Context, wait time.Duration, statements ...statement) ([]rows, error) {
	if c.bare {
		return make([]rows, len(statements)), nil
	}
	limited, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	results, err := c.exchange(limited, statements)
	if err == nil {
		return results, nil
	}
	c.close()
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return nil, explain(err)
}

func (c *conn) exchange(ctx context.Context, statements []statement) (results []rows, err error) {
	pipeline := c.StartPipeline(ctx)
	defer func() { err = errors.Join(err, pipeline.Close()) }()
	inBinary := []int16{1}
	for _, s := range statements {
		name, known := c.prepared[s.text]
		if !known {
			name = "s" + strconv.Itoa(len(c.prepared))
			c.prepared[s.text] = name
			pipeline.SendPrepare(name, s.text, nil)
		}
		pipeline.SendQueryPrepared(name, s.args, inBinary, inBinary)
	}
	if err := pipeline.Sync(); err != nil {
		return nil, err
	}
	for {
		next, err := pipeline.GetResults()
		if err != nil || next == nil {
			return results, err
		}
		if reader, ok := next.(*pgconn.ResultReader); ok {
			result := reader.Read()
			if result.Err != nil {
				return nil, result.Err
			}
			results = append(results, result.Rows)
		}
	}
}

func (c *conn) close() {
	ctx, cancel := context.WithTimeout(context.Background(), beatInterval)
	defer cancel()
	_ = c.Close(ctx) // the socket closes even if the farewell is lost
}

// limitSilence makes the database end a transaction whose process has stopped.
func limitSilence(limit time.Duration) statement {
	return sql(`set local idle_in_transaction_session_timeout = ` + strconv.FormatInt(limit.Milliseconds(), 10))
}
