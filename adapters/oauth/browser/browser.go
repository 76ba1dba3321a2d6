// Package browser does the browser's part of an OAuth sign-in. It opens the authorization address in
// the user's browser, and listens on loopback for the redirect back.
package browser

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/core/server/oauth"
)

// Open starts $BROWSER, or else the system's browser, without a shell and
// without waiting for it. The address is seen on that program's command line.
func Open(address string) error {
	if _, err := oauth.ParseEndpoint(address); err != nil {
		return fmt.Errorf("the address to open %w", err)
	}
	var err error
	for _, words := range commands(os.Getenv("BROWSER"), address) {
		// Its output is discarded: a bridge's stdout carries the protocol.
		command := exec.Command(words[0], words[1:]...)
		if err = command.Start(); err == nil {
			go func() { _ = command.Wait() }() // This only reaps the process, which may outlive Toolgate.
			return nil
		}
	}
	if errors.Is(err, exec.ErrNotFound) {
		err = errors.New("none was found")
	}
	return fmt.Errorf("%w; $BROWSER can name one", err)
}

// commands returns the commands to try. By convention, $BROWSER is a list like PATH, of commands in
// which %s stands for the address.
func commands(setting, address string) (all [][]string) {
	for _, entry := range filepath.SplitList(setting) {
		words := strings.Fields(entry)
		if _, err := exec.LookPath(entry); err == nil {
			words = []string{entry} // The entry is one path that has spaces.
		}
		if len(words) == 0 {
			continue
		}
		if !slices.ContainsFunc(words[1:], func(word string) bool { return strings.Contains(word, "%s") }) {
			words = append(words, "%s")
		}
		for i := 1; i < len(words); i++ {
			words[i] = strings.ReplaceAll(words[i], "%s", address)
		}
		all = append(all, words)
	}
	switch {
	case len(all) > 0:
		return all
	case runtime.GOOS == "darwin":
		return [][]string{{"open", address}}
	case runtime.GOOS == "windows":
		return [][]string{{"rundll32", "url.dll,FileProtocolHandler", address}}
	}
	return [][]string{{"xdg-open", address}, {"wslview", address}}
}
