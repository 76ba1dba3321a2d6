package safehttp

import (
	"crypto/x509"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestACAFileHas16MiBAtMost(t *testing.T) {
	path := filepath.Join(t.TempDir(), "ca.pem")
	for size, refused := range map[int]bool{16 << 20: false, 16<<20 + 1: true} {
		if err := os.WriteFile(path, make([]byte, size), 0o600); err != nil {
			t.Fatal(err)
		}
		if err := addBundle(x509.NewCertPool(), path); strings.Contains(fmt.Sprint(err), "larger than 16 MiB") != refused {
			t.Errorf("%d bytes: %v", size, err)
		}
	}
}
