package stdio

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/toolgate/toolgate/adapters/internal/files"
)

// systemBundles are where Linux distributions, macOS and the BSDs keep the public roots.
var systemBundles = []string{
	"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem",
}

// WithCAFile returns an environment in which a program also trusts the certificates in caFile, if that is set.
func WithCAFile(environ []string, caFile string) ([]string, error) {
	if caFile == "" {
		return environ, nil
	}
	env := &environment{entries: slices.Clone(environ), foldCase: onWindows}
	err := trust(env, caFile)
	return env.entries, err
}

// trust adds the certificates in caFile to those that the child's runtime trusts.
func trust(env *environment, caFile string) error {
	extra, err := os.ReadFile(caFile)
	if err != nil {
		return err
	}
	node, _ := os.ReadFile(env.get("NODE_EXTRA_CA_CERTS")) // Node also ignores a file that it cannot read
	if err := setBundle(env, "NODE_EXTRA_CA_CERTS", node, extra); err != nil {
		return err
	}
	// These replace the public roots, so they are set only to a file that has those too.
	system := env.get("SSL_CERT_FILE")
	for _, name := range []string{"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"} {
		if roots := firstReadable(append([]string{cmp.Or(env.get(name), system)}, systemBundles...)); roots != nil {
			if err := setBundle(env, name, roots, extra); err != nil {
				return err
			}
		}
	}
	return nil
}

func firstReadable(paths []string) []byte {
	for _, path := range paths {
		if content, err := os.ReadFile(path); err == nil {
			return content
		}
	}
	return nil
}

// setBundle points a variable at a cached file of both sets of certificates.
func setBundle(env *environment, name string, roots, extra []byte) error {
	cache, err := os.UserCacheDir()
	if err != nil {
		return err
	}
	content := slices.Concat(roots, []byte("\n"), bytes.TrimPrefix(extra, []byte(byteOrderMark)))
	path := filepath.Join(cache, "toolgate", fmt.Sprintf("ca-%.8x.pem", sha256.Sum256(content)))
	env.set(name, path)
	if cached, _ := os.ReadFile(path); bytes.Equal(cached, content) {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(path), files.DirMode); err != nil {
		return err
	}
	return files.Replace(path, content)
}
