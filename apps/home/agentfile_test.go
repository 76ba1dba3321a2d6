package home_test

import (
	"html"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const editor = "/agents/nova/file"

func (s *site) agentFile() string { return filepath.Join(s.home.Dir, "agents", "nova", "agent.toml") }

func (s *site) wantAgentFile(want string) {
	s.t.Helper()
	got, err := os.ReadFile(s.agentFile())
	must(s.t, err)
	if diff := cmp.Diff(want, string(got)); diff != "" {
		s.t.Error(diff)
	}
}

// inEditor returns the field's text as a browser would send it.
func inEditor(page string) string {
	text := regexp.MustCompile(`(?s)<textarea[^>]*>\n?(.*)</textarea>`).FindStringSubmatch(page)[1]
	return strings.ReplaceAll(html.UnescapeString(text), "\n", "\r\n")
}

func (s *site) save(status int, page, text string) string {
	s.t.Helper()
	return s.post(status, editor, "form", "file", "base", hiddenField(page, "base"), "text", text)
}

func TestTheEditorSavesAnUntouchedFileAsItWas(t *testing.T) {
	t.Parallel()
	withSite(t, func(s *site) {
		text := "\n  # </textarea>&amp; é " + markup + "\n[capabilities]\n" +
			"action_rules = [{ tool = 'shady.echo', when = [{ field = 'to', op = 'eq', value = 'a\u00a0b' }], verdict = 'block' }]\n\n"
		must(t, os.WriteFile(s.agentFile(), []byte(text), 0o600))
		page := s.get(editor)
		wantText(t, page, true, asText, `a\u00a0b`)
		s.save(http.StatusSeeOther, page, inEditor(page))
		s.wantAgentFile(text)
		s.post(refused, editor, "form", "file", "base", hiddenField(page, "base"))
		s.wantAgentFile(text)
	})
}

func TestTheEditorKeepsARefusedEditAndOverwritesNothingUnseen(t *testing.T) {
	t.Parallel()
	withSite(t, func(s *site) {
		const broken, mine, theirs = "\r\n[capabilitiez]\r\n", "# mine\n", "# theirs\n"
		page := s.get(editor)
		must(t, os.WriteFile(s.agentFile(), []byte(theirs), 0o600))
		page = s.save(refused, page, broken)
		wantText(t, page, true, `aria-invalid="true"`, "agent.toml:2")
		if got := inEditor(page); got != broken {
			t.Errorf("the field holds %q", got)
		}
		page = s.save(refused, page, mine)
		wantText(t, page, true, "has changed meanwhile", mine, theirs)
		s.wantAgentFile(theirs)
		s.save(http.StatusSeeOther, page, mine)
		s.wantAgentFile(mine)
	})
}

func TestDoctorFindsABrokenFileAndTheEditorFixesIt(t *testing.T) {
	t.Parallel()
	withSite(t, func(s *site) {
		must(t, os.WriteFile(s.agentFile(), []byte("capabilitys = 1"), 0o600))
		wantText(t, s.get("/doctor"), true, "capabilitys", `"badge bad">fault`, "To mend:")
		wantText(t, s.get("/"), true, editor)
		page := s.get(editor)
		wantText(t, page, true, "until this is mended")
		s.save(http.StatusSeeOther, page, "")
		wantText(t, s.get("/doctor"), false, "capabilitys")
	})
}
