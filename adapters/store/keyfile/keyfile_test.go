package keyfile_test

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/adapters/store/keyfile"
	"github.com/toolgate/toolgate/fixtures/peers/child"
	"github.com/toolgate/toolgate/ports"
	"github.com/toolgate/toolgate/ports/porttest"
)

var digits = strings.Repeat("0123abcd", 8)

func TestMain(m *testing.M) {
	child.Main(m, child.Roles{"create": func(args []string) error {
		keys, err := keyfile.New(args[0]).Create()
		fmt.Printf("%x\n", bytes.Join(keys, nil))
		return err
	}})
}

func saved(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "keyfile")
	if err := os.WriteFile(path, []byte(content), 0o400); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestContract(t *testing.T) {
	porttest.Keys(t, func(t *testing.T) ports.Keys { return keyfile.New(filepath.Join(t.TempDir(), "home", "keyfile")) })
}

func TestAKeySurvivesHowItWasSaved(t *testing.T) {
	for _, content := range []string{
		digits, digits + "\r\n", "# ours\n" + digits + " # since May", "\ufeff" + digits + "\n", "  " + strings.ToUpper(digits) + " \n\n",
		"\xff\xfe" + strings.Join(strings.Split(digits+"\r\n", ""), "\x00") + "\x00",
	} {
		if key, err := keyfile.New(saved(t, content)).Load(); fmt.Sprintf("%x", key) != "["+digits+"]" {
			t.Errorf("%q gave %x, %v", content, key, err)
		}
	}
}

func TestAMalformedKeyIsNeitherQuotedNorReplaced(t *testing.T) {
	for _, content := range []string{"", digits[2:], digits + "ab", digits[1:] + "g", digits + "\n" + digits[2:], "# " + digits, digits + strings.Repeat(" ", 64<<10)} {
		path := saved(t, content)
		_, err := keyfile.New(path).Create()
		if err == nil || errors.Is(err, fs.ErrNotExist) || strings.Contains(err.Error(), "abcd") || !strings.Contains(err.Error(), path) {
			t.Errorf("%q gave %v", content, err)
		}
		if now, _ := os.ReadFile(path); string(now) != content {
			t.Errorf("%q became %q", content, now)
		}
	}
}

func TestRacingProcessesAgreeOnAPrivateFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "keyfile")
	var racers []*child.Process
	for range 8 {
		racers = append(racers, child.Start(t, "create", path))
	}
	for _, racer := range racers {
		key := racer.Wait()[0]
		if content, _ := os.ReadFile(path); key+"\n" != string(content) {
			t.Errorf("one got %s, the file has %s", key, content)
		}
	}
	entries, _ := os.ReadDir(filepath.Dir(path))
	if info, err := os.Stat(path); err != nil || info.Mode() != 0o600 || len(entries) != 1 {
		t.Errorf("got %v, %v among %v", info, err, entries)
	}
}
