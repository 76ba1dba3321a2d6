package problem_test

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/core/problem"
)

func TestAProblemThatWasStoredAsTextKeepsItsRemedies(t *testing.T) {
	flat := problem.Flatten(fmt.Errorf("add: %w (nothing was stored)", inTheWay("a")), strings.ToUpper)
	restored := problem.FromText("step 1: "+flat.Error(), flat.Remedies)
	want := []string{
		"step 1: ADD: THE NAME IS TAKEN (NOTHING WAS STORED): choose another, or remove that server",
		"step 1: ADD: THE NAME IS TAKEN (NOTHING WAS STORED): choose another[], or remove that server[a]",
	}
	if diff := cmp.Diff(want, []string{restored.Error(), problem.Describe(restored, inBrackets)}); diff != "" {
		t.Error(diff)
	}
}

func TestEachNoteKeepsItsOwnRemedies(t *testing.T) {
	var list problem.NoteList
	for _, err := range []error{io.EOF, inTheWay("a"), inTheWay("b"), io.EOF} {
		list.AddNote(err)
	}
	const taken = "the name is taken: choose another[], or remove that server"
	if diff := cmp.Diff([]string{"EOF", taken + "[a]", taken + "[b]", "EOF"}, list.DescribeNotes(inBrackets)); diff != "" {
		t.Error(diff)
	}
}
