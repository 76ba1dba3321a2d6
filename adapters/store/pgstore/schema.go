package pgstore

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

const (
	format             = 1
	oldestVersion      = 14 // the first version with idle_session_timeout
	lostLeadershipCode = "TG001"
)

// Names and keys are bytes, so that they sort alike under any locale and encoding.
func schema() []statement {
	return []statement{
		sql(`do $$ begin if to_regnamespace('toolgate') is null then create schema toolgate; end if; end $$`),
		sql(`create table toolgate.format (version bigint not null)`),
		sql(`insert into toolgate.format values ($1)`, bigint(format)),
		sql(`create table toolgate.records (tab bytea, key bytea, value bytea not null, primary key (tab, key))`),
		sql(`alter table toolgate.records alter value set storage external`), // what is sealed does not compress
		sql(`create table toolgate.audit (place bigint generated always as identity primary key, line bytea not null)`),
		sql(`create table toolgate.audit_head (one boolean primary key default true check (one), marker bytea not null, exact boolean not null)`),
		sql(`create function toolgate.deposed() returns void language plpgsql
			as $$ begin raise 'a former leader tried to write' using errcode = '` + lostLeadershipCode + `'; end $$`),
	}
}

// lockUpdates takes the lock under which updates run. Its key is a pair of numbers, so it cannot
// collide with a named lock.
func lockUpdates() statement {
	return sql(`select pg_advisory_xact_lock(x'746f6f6c'::int, x'67617465'::int)`)
}

// prepareSchema creates the schema if necessary, and refuses a database that cannot be used.
func (c *conn) prepareSchema(ctx context.Context, options Options) error {
	major, _, _ := strings.Cut(c.ParameterStatus("server_version"), ".")
	if version, err := strconv.Atoi(major); err == nil && version < oldestVersion {
		return fmt.Errorf("the store's database is PostgreSQL %d, and Toolgate needs %d or newer", version, oldestVersion)
	}
	// Unlike to_regclass, this sees what was committed while it waited for the lock.
	made := sql(`select exists (select from pg_tables where schemaname = 'toolgate' and tablename = 'format')`)
	if _, err := c.run(ctx, connectTimeout, settings(options.ReadOnly)...); err != nil {
		return err
	}
	found, err := c.run(ctx, connectTimeout, made)
	if err != nil {
		return err
	}
	empty := true
	switch {
	case found[0].isTrue():
	case options.ReadOnly:
		c.noSchema = true
	default:
		err = c.create(ctx, made)
	}
	if err == nil && !c.noSchema {
		empty, err = c.checkFormat(ctx)
	}
	if err == nil && empty && options.CheckEmpty != nil {
		err = options.CheckEmpty()
	}
	return err
}

func (c *conn) create(ctx context.Context, made statement) error {
	found, err := c.run(ctx, roundTripTimeout, sql(`begin`), limitIdleTime(idleLimit), lockUpdates(), made)
	if err != nil {
		return err
	}
	var steps []statement
	if !found[3].isTrue() {
		steps = schema()
	}
	_, err = c.run(ctx, roundTripTimeout, append(steps, sql(`commit`))...)
	return err
}

// checkFormat reads the format's number before anything else, because a newer format may not have
// the other tables.
func (c *conn) checkFormat(ctx context.Context) (empty bool, err error) {
	found, err := c.run(ctx, connectTimeout, sql(`select version from toolgate.format`))
	switch {
	case err != nil:
		return false, err
	case len(found[0]) != 1:
		return false, errors.New("the store's database has lost the number of its format and was left as it is: restore it from a backup")
	case asBigint(found[0][0][0]) > format:
		return false, fmt.Errorf("the store's database has format %d, from a newer Toolgate, and was left as it is: upgrade this one", asBigint(found[0][0][0]))
	}
	found, err = c.run(ctx, connectTimeout, sql(`select not exists (select from toolgate.records)`))
	return err == nil && found[0].isTrue(), err
}
