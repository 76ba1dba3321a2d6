package install_test

import (
	"bytes"
	"os"
	"testing"

	"github.com/toolgate/toolgate/core/registry"
	"github.com/toolgate/toolgate/core/registry/install"
	"github.com/toolgate/toolgate/core/registry/scan"
	"github.com/toolgate/toolgate/fixtures/peers"
)

func TestAThousandPublishedServersPassTheScan(t *testing.T) {
	content, err := os.ReadFile(peers.SharedData("registry/entries.jsonl"))
	if err != nil {
		t.Skip("the registry's data is not here")
	}
	var all, installable int
	for line := range bytes.Lines(content) {
		entry, err := registry.ParseEntry(line)
		if err != nil {
			t.Fatal(err)
		}
		var passes bool
		for _, c := range entry.Candidates {
			if !c.Installable() {
				continue
			}
			report, err := install.Scan(c, nil, scan.ProtectedFolders{UserHome: "/home/ada"})
			if err != nil {
				t.Errorf("%s: %v", entry.Name, err)
			}
			for _, finding := range report.Findings {
				t.Logf("%s: %s: %q", entry.Name, finding, c.Display(nil).Args)
			}
			passes = passes || report.Err() == nil
		}
		if all++; passes {
			installable++
		}
	}
	if t.Logf("%d of %d are installable after the scan", installable, all); installable < 1000 {
		t.Error("fewer than 1,000")
	}
}
