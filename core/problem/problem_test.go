package problem_test

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/core/problem"
)

func inTheWay(name string) error {
	return problem.New(problem.Conflict, "the name is taken").With(
		problem.Advise("choose another"), problem.Do("remove that server", problem.RemoveServer, "nova", name))
}

func inBrackets(r problem.Remedy) string { return fmt.Sprint(r.Advice, r.Args) }

func TestDescribeWordsEveryRemedyWhereItStands(t *testing.T) {
	for _, tt := range []struct {
		name        string
		err         error
		plain, want string
	}{
		{"no problem", io.EOF, "EOF", "EOF"},
		{
			"wrapped", fmt.Errorf("add: %w (nothing was stored)", problem.InField("name", inTheWay("a"))),
			"add: the name is taken: choose another, or remove that server (nothing was stored)",
			"add: the name is taken: choose another[], or remove that server[a] (nothing was stored)",
		},
		{
			"two with one text", errors.Join(inTheWay("a"), inTheWay("b")),
			"the name is taken: choose another, or remove that server\nthe name is taken: choose another, or remove that server",
			"the name is taken: choose another[], or remove that server[a]\nthe name is taken: choose another[], or remove that server[b]",
		},
	} {
		t.Run(tt.name, func(t *testing.T) {
			got := []string{tt.err.Error(), problem.Describe(tt.err, nil), problem.Describe(tt.err, inBrackets)}
			if diff := cmp.Diff([]string{tt.plain, tt.plain, tt.want}, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}

// reworded is an error that changes part of its cause's text, as one that hides a URL does.
type reworded struct{ cause error }

func (r reworded) Error() string { return strings.ReplaceAll(r.cause.Error(), "/key", "") }
func (r reworded) Unwrap() error { return r.cause }

func TestAWrapperThatRewordsItsCauseKeepsItsWords(t *testing.T) {
	err := reworded{fmt.Errorf("host/key: %w", inTheWay("a"))}
	if got := problem.Describe(err, inBrackets); got != "host: the name is taken: choose another[], or remove that server[a]" {
		t.Errorf("described as %q", got)
	}
	if got := problem.Message(err); got != "host: the name is taken" {
		t.Errorf("the message is %q", got)
	}
}

func TestWrappingKeepsTheCodeTheFieldAndTheRemedies(t *testing.T) {
	err := fmt.Errorf("add: %w", problem.InField("name", inTheWay("a")))
	if problem.CodeOf(err) != problem.Conflict || problem.FieldOf(err) != "name" || len(problem.Remedies(err)) != 2 {
		t.Errorf("got %q, %q and %v", problem.CodeOf(err), problem.FieldOf(err), problem.Remedies(err))
	}
	outer := problem.New(problem.Unavailable, "start: %w", problem.InField("url", io.EOF))
	if !errors.Is(outer, io.EOF) || problem.FieldOf(outer) != "url" || problem.CodeOf(outer) != problem.Unavailable {
		t.Errorf("got %q and %q for %v", problem.CodeOf(outer), problem.FieldOf(outer), outer)
	}
	if err := problem.InField("name", nil); err != nil {
		t.Errorf("no error became %v", err)
	}
}

func TestWithLeavesASharedProblemUnchanged(t *testing.T) {
	shared := problem.New(problem.Denied, "no")
	if with := shared.With(problem.Advise("ask")); shared.Error() != "no" || with.Error() != "no: ask" {
		t.Errorf("got %q and %q", shared, with)
	}
}
