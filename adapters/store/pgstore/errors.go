package pgstore

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"
	"syscall"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/toolgate/toolgate/ports"
)

var (
	errNoAnswer       = unreachable("it does not answer")
	errBusy           = errors.New("the store's database is too busy: another process is holding it, perhaps for a restore or a key rotation; try again")
	errLostLeadership = errors.New("this process has lost the leader's lock in the store's database")
	errReadOnly       = errors.New("this transaction is for reading only")
	errClosed         = errors.New("the store is closed")
)

func unreachable(why string) error {
	return fmt.Errorf("%w (%s); try again when PostgreSQL is back", ports.ErrUnreachable, why)
}

// translate replaces a driver's error with one of ours. The driver's name the user, the host and
// the database, and ours may be shown to an agent.
func translate(err error) error {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		return translateServerError(refusal)
	}
	errno, isErrno := errors.AsType[syscall.Errno](err)
	switch {
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return errors.New("the certificate of the store's database is not trusted for that host: name its authority with sslrootcert in the store's URL")
	case errors.Is(err, pgconn.ErrReadOnlyConnection), errors.Is(err, pgconn.ErrStandbyConnection):
		return unreachable("only a standby or a read-only database answers")
	case errors.As(err, new(*net.DNSError)):
		return unreachable("its host was not found")
	case pgconn.Timeout(err) || errors.Is(err, context.DeadlineExceeded):
		return errNoAnswer
	case isErrno:
		return unreachable(errno.Error())
	case strings.Contains(err.Error(), "server refused TLS"):
		return errors.New("the store's database offers no TLS: turn it on there, or add sslmode=disable to the store's URL if you trust the network")
	}
	return unreachable("the connection was lost")
}

func translateServerError(refusal *pgconn.PgError) error {
	switch code := refusal.Code; {
	case code == lostLeadershipCode:
		return errLostLeadership
	case code == "08P01" && refusal.Routine == "":
		return translatePoolerError(refusal.Message)
	case code == "42P05", code == "26000": // the session has another connection's prepared statements
		return errSharedSessions
	case code == "25006":
		return unreachable("it is a read-only standby: list the primary too in the store's URL, with target_session_attrs=read-write")
	case code == "55P03":
		return errBusy
	case strings.HasPrefix(code, "28"):
		return errors.New("the store's database refused the user or the password: check the store's URL, and pg_hba.conf")
	case code == "3D000":
		return errors.New("the store's database does not exist: make it with createdb, or check the store's URL")
	case code == "42501":
		return errors.New("the user in the store's URL lacks a privilege: make it the owner of the database")
	case code == "53300":
		return unreachable("it has too many connections")
	case refusal.SeverityUnlocalized == "FATAL" && !strings.HasPrefix(code, "57P") && code != "25P03": // its text may name the user or the database
		return fmt.Errorf("the store's database refused the connection (SQLSTATE %s): its log says why; check the options in the store's URL", code)
	case strings.HasPrefix(code, "57P"), code == "25P03":
		return unreachable(refusal.Message)
	}
	return fmt.Errorf("the store's database failed: %s (SQLSTATE %s)", refusal.Message, refusal.Code)
}
