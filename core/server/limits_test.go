package server_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/core/server"
)

func TestAddedLimitsKeepTheOthersAndWinWhereTheyDisagree(t *testing.T) {
	type limits = server.Limits
	for _, c := range []struct{ old, more, want limits }{
		{limits{Folders: []string{"/a"}, Project: new(false)}, limits{Folders: []string{"/b", "/a"}}, limits{Folders: []string{"/a", "/b"}, Project: new(false)}},
		{limits{ReadFolders: []string{"/a", "/b"}}, limits{Folders: []string{"/a"}}, limits{Folders: []string{"/a"}, ReadFolders: []string{"/b"}}},
		{limits{NoNetwork: true}, limits{AllowHosts: []string{"a.example"}}, limits{AllowHosts: []string{"a.example"}}},
		{limits{AllowHosts: []string{"a.example"}}, limits{NoNetwork: true}, limits{NoNetwork: true}},
		{limits{NoNetwork: true}, limits{Unconfined: true}, limits{Unconfined: true}},
		{limits{Unconfined: true}, limits{Project: new(true)}, limits{Project: new(true)}},
	} {
		got := c.old.With(c.more)
		if diff := cmp.Diff(c.want, got); diff != "" || got.Check() != nil {
			t.Errorf("%+v with %+v: %v\n%s", c.old, c.more, got.Check(), diff)
		}
	}
}

func TestAHostIsANameADomainOrAnAddress(t *testing.T) {
	for text, want := range map[string]string{
		"API.Example.com.": "api.example.com", "*.example.com:443": "*.example.com", "*": "*", "[::1]:80": "::1", "::ffff:10.0.0.1": "10.0.0.1",
		"": "", "https://example.com": "", "example.com/v1": "", "example.com:0": "", "example.com:65536": "", "a*.example.com": "", "-x": "", "a b": "",
	} {
		if host, _, err := server.ParseHost(text); host != want || (err != nil) != (want == "") {
			t.Errorf("%q: got %q, %v", text, host, err)
		}
	}
}
