package pgstore

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/toolgate/toolgate/core/server/address"
	"github.com/toolgate/toolgate/core/store/secret"
)

// parse makes verified TLS the default for a database on another machine. The driver's own default
// accepts any certificate, and even no TLS.
func parse(text string) (*pgconn.Config, error) {
	scheme, rest, _ := strings.Cut(text, "://")
	if scheme != "postgres" && scheme != "postgresql" {
		return nil, errors.New("the store's URL must have the form postgres://USER:PASSWORD@HOST:PORT/DATABASE")
	}
	// Otherwise a piece of the password would be looked up as a host, or sent as a database's name.
	if at := strings.LastIndex(rest, "@"); at >= 0 && strings.ContainsAny(rest[:at], "@/?") {
		return nil, errors.New("the store's URL is ambiguous: within a name or a password, write @ as %40, / as %2F and ? as %3F")
	}
	config, err := pgconn.ParseConfig(text)
	if err == nil && optionsOf(text).Get("sslmode") == "" && slices.ContainsFunc(hostsOf(config), isRemote) {
		base, query, _ := strings.Cut(text, "?")
		config, err = pgconn.ParseConfig(base + "?" + strings.TrimPrefix(strings.TrimSuffix(query, "&")+"&sslmode=verify-full", "&"))
	}
	if err != nil { // its text may quote the password
		return nil, errors.New("the store's URL cannot be used: check its port, its options and the files that they name, and write % in a password as %25")
	}
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, connectTimeout)
	config.RuntimeParams["application_name"] = cmp.Or(config.RuntimeParams["application_name"], "toolgate")
	return config, nil
}

func optionsOf(text string) url.Values {
	_, query, _ := strings.Cut(text, "?")
	options, _ := url.ParseQuery(strings.ReplaceAll(query, "+", "%2B")) // a plus sign does not stand for a space here
	return options
}

func hostsOf(config *pgconn.Config) []*pgconn.FallbackConfig {
	return append([]*pgconn.FallbackConfig{{Host: config.Host, Port: config.Port, TLSConfig: config.TLSConfig}}, config.Fallbacks...)
}

func isRemote(host *pgconn.FallbackConfig) bool {
	network, _ := pgconn.NetworkAddress(host.Host, host.Port)
	return network != "unix" && !address.IsLoopback(host.Host)
}

// settings returns the statements that override the database's defaults on a new connection. They
// are not start-up parameters, because a pooler refuses those, and because a connection that
// starts read-only would be mistaken for one to a standby.
func settings(readOnly bool) (all []statement) {
	for name, value := range map[string]string{
		"default_transaction_isolation": "read committed",
		"default_transaction_read_only": fmt.Sprint(readOnly),
		"lock_timeout":                  fmt.Sprint(lockTimeout.Milliseconds()),
		// These detect a machine that disappears in the middle of a message, when its session is
		// not idle.
		"tcp_user_timeout":        fmt.Sprint(2 * idleLimit.Milliseconds()),
		"tcp_keepalives_idle":     fmt.Sprint(idleLimit.Seconds()),
		"tcp_keepalives_interval": "1",
		// A query plan that was prepared while a table was small must still be fast when it is
		// large.
		"enable_seqscan": "off", "enable_bitmapscan": "off", "jit": "off",
	} {
		all = append(all, sql(fmt.Sprintf(`set %s = '%s'`, name, value)))
	}
	return all
}

// SecretVariables names the environment variables that may open the database.
func SecretVariables() []string { return []string{"PGPASSWORD", "PGSSLPASSWORD"} }

// SecretFiles names the files that may open the database: those with passwords
// and keys, and a local socket, which may admit a user without either.
func SecretFiles(storeURL secret.Text) []string {
	options := optionsOf(storeURL.Reveal())
	paths := []string{
		options.Get("passfile"), options.Get("servicefile"), options.Get("sslkey"),
		os.Getenv("PGPASSFILE"), os.Getenv("PGSERVICEFILE"), os.Getenv("PGSSLKEY"),
		"/var/run/postgresql", // whatever the URL says; the folder, since a restart makes the socket anew
	}
	if home, err := os.UserHomeDir(); err == nil {
		paths = append(paths, filepath.Join(home, ".pgpass"), filepath.Join(home, ".pg_service.conf"), filepath.Join(home, ".postgresql", "postgresql.key"))
	}
	if config, err := parse(storeURL.Reveal()); err == nil {
		for _, host := range hostsOf(config) {
			if network, socket := pgconn.NetworkAddress(host.Host, host.Port); network == "unix" && !strings.HasSuffix(host.Host, "/run/postgresql") {
				paths = append(paths, socket)
			}
		}
	}
	var named []string
	for _, path := range paths {
		if whole, err := filepath.Abs(path); path != "" && err == nil {
			named = append(named, whole)
		}
	}
	return named
}
