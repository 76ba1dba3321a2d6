package safehttp

import (
	"os"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func TestD2APrivateCAIsTrustedWhereverItIsNamed(t *testing.T) {
	// Go reads the system's roots once; this keeps the test CA out of that copy.
	t.Setenv("SSL_CERT_FILE", "")
	_, _ = loadTrust(os.DevNull)
	for _, variable := range []string{"SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"} {
		t.Run(variable, func(t *testing.T) {
			w := newWorld(t, echo)
			path := w.options.CAFile
			w.options.CAFile = ""
			expect(t, w.client(), "GET", secretURL, "to trust a private CA")
			t.Setenv(variable, path+".gone")
			expect(t, w.client(), "GET", secretURL, variable+" was skipped")
			t.Setenv(variable, path)
			expect(t, w.client(), "GET", secretURL, "body:")
		})
	}
}

func TestD2TheCertFileVariableDoesNotDisplaceTheSystemsBundle(t *testing.T) {
	w := newWorld(t, echo)
	defer func(bundles []string) { systemBundles = bundles }(systemBundles)
	systemBundles, w.options.CAFile = []string{w.options.CAFile + ".gone", w.options.CAFile}, ""
	t.Setenv("SSL_CERT_FILE", save(t, ""))
	expect(t, w.client(), "GET", secretURL, "body:")
}

func TestCAFilesAsPeopleSaveThem(t *testing.T) {
	w := newWorld(t, echo)
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(w.pem())
	for text, want := range map[string]string{
		"\ufeff" + strings.ReplaceAll(w.pem(), "\n", "\r\n"):      "body:",
		"Our CA\n  " + strings.ReplaceAll(w.pem(), "\n", " \n  "): "body:",
		utf16:                           "body:",
		string(w.web.Certificate().Raw): "holds no PEM certificate",
	} {
		w.options.CAFile = save(t, text)
		expect(t, w.client(), "GET", secretURL, want)
	}
}

func TestTheCAFileIsReadOnlyForTheFirstRequest(t *testing.T) {
	w := newWorld(t, echo)
	client := w.client()
	if err := os.Remove(w.options.CAFile); err != nil {
		t.Fatal(err)
	}
	expect(t, client, "GET", secretURL, "ca_file: open")
}
