package dashboard

import (
	"io/fs"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/core/admin"
	"github.com/toolgate/toolgate/core/rawjson"
)

func TestEveryTemplateParsesHasNothingInlineAndGivesItsFormsANonce(t *testing.T) {
	inline := regexp.MustCompile(`<style| style=| on[a-z]+=|<script>|(src|href)="(https?:)?//`)
	postForm := regexp.MustCompile(`(?s)method="post".*?</form>`)
	names, _ := fs.Glob(files, "templates/*.html")
	if len(names) == 0 {
		t.Fatal("no templates")
	}
	for _, name := range names {
		text, _ := files.ReadFile(name)
		if inline.Match(text) {
			t.Errorf("%s has %q, which the content security policy refuses", name, inline.Find(text))
		}
		for _, form := range postForm.FindAllString(string(text), -1) {
			if !strings.Contains(form, `{{template "form" `) && !strings.Contains(form, ".Carried") {
				t.Errorf("%s has a form without a nonce: %s", name, form)
			}
		}
		if _, err := templateOf(strings.TrimSuffix(path.Base(name), ".html")); err != nil {
			t.Error(err)
		}
	}
}

func TestTheChartStacksVerdictsUnderARoundTop(t *testing.T) {
	got := chartOf([]admin.Bucket{{}, {Allow: 100, Ask: 50}, {Block: 1}})
	want := [][]barSegment{nil, {{"allow", 50, 50}, {"ask", 25, 25}}, {{"block", 99, 1}}}
	for i, bar := range got.Bars {
		if diff := cmp.Diff(want[i], bar.Pieces); diff != "" {
			t.Errorf("bar %d: %s", i, diff)
		}
	}
	if got.Total != (admin.Bucket{Allow: 100, Ask: 50, Block: 1}) {
		t.Errorf("totals: %+v", got.Total)
	}
	for most, top := range map[int]int{0: 0, 1: 2, 10: 10, 11: 20, 100: 100, 101: 200, 4321: 5000} {
		if got := roundUp(most); got != top {
			t.Errorf("the top for %d is %d, want %d", most, got, top)
		}
	}
}

func TestArgumentsShowTheirTypeAndTheirEnds(t *testing.T) {
	got := arguments(rawjson.Value(`{"text":"a\nb","number":9007199254740993,"empty":"","padded":"rm ","two\nlines":null}`))
	want := []argument{{"text", "a\nb", true}, {"number", "9007199254740993", false}, {"empty", `""`, false}, {"padded", `"rm "`, false}, {`two\u000alines`, "null", false}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestTheAuditPageHasWordsForEveryChange(t *testing.T) {
	changes := 0
	for _, m := range admin.AllMethods() {
		if m.Changes() {
			changes++
		}
		if m.Changes() != (methodWords[m.Name()] != "") {
			t.Errorf("methodWords must have %s if and only if it changes something", m.Name())
		}
	}
	if changes != len(methodWords) {
		t.Errorf("methodWords has %d methods, want %d", len(methodWords), changes)
	}
}
