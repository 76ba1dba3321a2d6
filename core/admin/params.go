package admin

import (
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/toolgate/toolgate/core/problem"
	"github.com/toolgate/toolgate/core/server"
	"github.com/toolgate/toolgate/core/store/audit"
)

// A subject is parameters that name an agent, and perhaps its server. The names
// are checked before they reach a path, a key of the store or the audit log.
type subject interface{ subject() (server.ID, error) }

// An auditedChange is parameters that say in the method's audit record what is changed.
type auditedChange interface {
	describe(*audit.Record) error
}

// auditRecord checks and returns what the audit log keeps of a method's parameters.
func auditRecord[P any](params P) (record audit.Record, err error) {
	if about, ok := any(params).(subject); ok {
		id, err := about.subject()
		if err != nil {
			return record, err
		}
		record.Agent, record.Server = id.Agent, id.Name
	}
	if change, ok := any(params).(auditedChange); ok {
		err = change.describe(&record)
	}
	return record, err
}

func agentNamed(name string) (server.ID, error) {
	return server.ID{Agent: name}, problem.InField("agent_id", server.CheckName("agent", name))
}

func agentOrAll(name string) (server.ID, error) {
	if name == "" {
		return server.ID{}, nil
	}
	return agentNamed(name)
}

func serverNamed(agent, parameter, name string) (server.ID, error) {
	id, err := agentNamed(agent)
	if id.Name = name; err == nil {
		err = problem.InField(parameter, server.CheckName("server", name))
	}
	return id, err
}

// OfID names a token, an approval card, a standing approval, a subscription or a run.
type OfID struct {
	ID string `json:"id"`
}

// parseSpan reads a parameter such as "90m" or "30d", and gives zero for an empty one.
func parseSpan(parameter, text string) (time.Duration, error) {
	if text = strings.TrimSpace(text); text == "" {
		return 0, nil
	}
	length, err := time.ParseDuration(text)
	if count, inDays := strings.CutSuffix(text, "d"); inDays {
		var days uint64
		days, err = strconv.ParseUint(count, 10, 16) // More days would overflow.
		length = time.Duration(days) * 24 * time.Hour
	}
	if err != nil || length <= 0 {
		return 0, problem.InField(parameter, errors.New("write a span such as 30m, 1h or 30d"))
	}
	return length, nil
}

func within(parameter string, n, most int) error {
	if n < 0 || n > most {
		return problem.InField(parameter, fmt.Errorf("%s is a number from 0 to %d", parameter, most))
	}
	return nil
}

// checkAbsolute keeps a path from depending on where the gateway was started.
func checkAbsolute(parameter, path string) error {
	if path != "" && !filepath.IsAbs(path) {
		return problem.InField(parameter, errors.New("give an absolute path on the gateway's machine"))
	}
	return nil
}
