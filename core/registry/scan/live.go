package scan

import (
	"errors"
	"fmt"
	"slices"

	"github.com/toolgate/toolgate/core/server"
)

// withStandIns returns a local server's command with a harmless value for each live variable, and another for the named one.
func withStandIns(record server.Record, name string) *server.Command {
	return record.Fill(func(v server.LiveVariable) (string, bool) {
		if v.Name == name {
			return "2", true
		}
		return "1", true // This is valid as a version, a name or a volume.
	}).Command
}

// Stored judges a local server's command as far as it is known before its live variables have values.
func Stored(record server.Record, machine ProtectedFolders) Report {
	return Command(*withStandIns(record, ""), machine)
}

// packageOf is equal for commands that get the same package from the same place.
func packageOf(command *server.Command) string {
	named := Command(*command, ProtectedFolders{}).Package
	var request string
	if launch, ok := ParseLauncherCommand(command); ok {
		request = launch.Digest()
	}
	return fmt.Sprintf("%q %q %q", named.Kind, named.Spec, request)
}

// ChoosesPackage reports whether a live variable stands where a local server's package, version or source is named.
func ChoosesPackage(record server.Record, name string) bool {
	return packageOf(withStandIns(record, "")) != packageOf(withStandIns(record, name))
}

// CheckFilled returns an error if the values of a stored server's live variables make its command run another
// package, or do what the scan blocks. What the stored command does with any value is not judged again.
func CheckFilled(stored server.Record, filled *server.Command, machine ProtectedFolders) error {
	known := Stored(stored, machine).Findings
	for _, finding := range Command(*filled, machine).Findings {
		if finding.Severity == Block && !slices.Contains(known, finding) {
			return fmt.Errorf("%w: %s", ErrBlocked, finding.Reason)
		}
	}
	if packageOf(withStandIns(stored, "")) != packageOf(filled) {
		return errors.New("it would run another package")
	}
	return nil
}
