package safehttp

import (
	"crypto/x509"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func TestAPrivateCAIsTrustedThroughEitherVariable(t *testing.T) {
	// Go reads the system's roots once; this keeps the test CA out of that copy.
	t.Setenv("SSL_CERT_FILE", "")
	_, _ = loadTrust(os.DevNull)
	for _, variable := range []string{"SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"} {
		t.Run(variable, func(t *testing.T) {
			n := newNetwork(t, echo)
			path := n.options.CAFile
			n.options.CAFile = ""
			expect(t, n.client(), "GET", secretURL, "to trust a private CA")
			t.Setenv(variable, path+".gone")
			expect(t, n.client(), "GET", secretURL, variable+" was skipped")
			t.Setenv(variable, path)
			expect(t, n.client(), "GET", secretURL, "body:")
		})
	}
}

func TestTheCertFileVariableDoesNotReplaceTheSystemsBundle(t *testing.T) {
	n := newNetwork(t, echo)
	defer func(bundles []string) { systemBundles = bundles }(systemBundles)
	systemBundles, n.options.CAFile = []string{n.options.CAFile + ".gone", n.options.CAFile}, ""
	t.Setenv("SSL_CERT_FILE", writePEM(t, ""))
	expect(t, n.client(), "GET", secretURL, "body:")
}

func TestCAFilesAsPeopleSaveThem(t *testing.T) {
	n := newNetwork(t, echo)
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(n.pem())
	for text, want := range map[string]string{
		"\ufeff" + strings.ReplaceAll(n.pem(), "\n", "\r\n"):      "body:",
		"Our CA\n  " + strings.ReplaceAll(n.pem(), "\n", " \n  "): "body:",
		utf16:                           "body:",
		string(n.web.Certificate().Raw): "holds no PEM certificate",
	} {
		n.options.CAFile = writePEM(t, text)
		expect(t, n.client(), "GET", secretURL, want)
	}
}

func TestTheCAFileIsReadOnlyForTheFirstRequest(t *testing.T) {
	n := newNetwork(t, echo)
	client := n.client()
	if err := os.Remove(n.options.CAFile); err != nil {
		t.Fatal(err)
	}
	expect(t, client, "GET", secretURL, "ca_file: open")
}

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
