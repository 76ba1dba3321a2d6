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

// rows is a statement's result, with each value in PostgreSQL's binary form.
type rows [][][]byte

// bytea copies a value into a slice that is never nil, because the driver sends nil as NULL.
func bytea[T string | []byte](value T) []byte { return append([]byte{}, value...) }

func bigint(n int64) []byte { return binary.BigEndian.AppendUint64(nil, uint64(n)) }

// byteaArray encodes the values as a one-dimensional bytea[].
func byteaArray(values [][]byte) (array []byte) {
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

func (r rows) isTrue() bool { return r[0][0][0] != 0 }

// conn is one connection. It uses only pgconn, the driver's lowest layer, which keeps start-up
// quick for programs that never connect.
type conn struct {
	*pgconn.PgConn
	prepared map[string]string // the name of each prepared statement, by its SQL
	// noSchema means that a read-only store found no schema. Every result is then empty.
	noSchema bool
}

// run makes one round trip, however many statements there are and whether or not
// they were prepared before. Any failure closes the connection.
func (c *conn) run(ctx context.Context, wait time.Duration, statements ...statement) ([]rows, error) {
	if c.noSchema {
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
	return nil, translate(err)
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
	ctx, cancel := context.WithTimeout(context.Background(), heartbeatInterval)
	defer cancel()
	_ = c.Close(ctx) // the socket is closed even if the database does not answer
}

// limitIdleTime makes the database end the transaction if this process stops for that long.
func limitIdleTime(limit time.Duration) statement {
	return sql(`set local idle_in_transaction_session_timeout = ` + strconv.FormatInt(limit.Milliseconds(), 10))
}
