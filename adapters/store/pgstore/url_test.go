package pgstore

import (
	"strings"
	"testing"
)

func TestAnotherMachineGetsVerifiedTLSUnlessTheURLSaysOtherwise(t *testing.T) {
	for _, tt := range []struct{ url, variable, want string }{
		{"postgres://u:p@db.test/d", "", "verified"},
		{"postgres://u:p@192.0.2.7:6432", "", "verified"},
		{"postgres://u:p@db.test/d?", "", "verified"},
		{"postgres://u:p@db.test/d?connect_timeout=3&", "", "verified"},
		{"postgres://u:p@db.test/d?sslmode=", "", "verified"},
		{"postgres://u:p@db.test/d?ssl=true", "", "verified"},
		{"postgres://u:sslmode=disable@db.test/d?application_name=sslmode", "", "verified"},
		{"postgres://u:p@/d?host=db.test", "", "verified"},
		{"postgres://u:p@db.test/d", "disable", "verified"},
		{"postgres://u:p@a.test,b.test/d?target_session_attrs=read-write", "", "verified verified"},
		{"postgres://u:p@localhost,b.test/d", "", "verified verified"},
		{"postgres://u:p@db.test/d?sslmode=disable", "", "plain"},
		{"postgres://u:p@db.test/d?sslmode=require", "", "unverified"},
		{"postgres://u:p@db.test/d?sslmode=prefer", "", "unverified plain"},
		{"postgres://u:p@localhost/d", "", "unverified plain"},
		{"postgres://u:p@[::1]/d", "", "unverified plain"},
		{"postgres://u@/d?host=/run/postgresql", "", "plain"},
	} {
		t.Run(tt.url, func(t *testing.T) {
			t.Setenv("PGSSLMODE", tt.variable)
			config, err := parse(tt.url)
			if err != nil {
				t.Fatal(err)
			}
			var attempts []string
			for _, host := range hostsOf(config) {
				switch {
				case host.TLSConfig == nil:
					attempts = append(attempts, "plain")
				case host.TLSConfig.InsecureSkipVerify || host.TLSConfig.ServerName != host.Host:
					attempts = append(attempts, "unverified")
				default:
					attempts = append(attempts, "verified")
				}
			}
			if got := strings.Join(attempts, " "); got != tt.want {
				t.Errorf("the attempts are %q, want %q", got, tt.want)
			}
		})
	}
}
