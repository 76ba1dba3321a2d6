// Package sandboxinit is the first process in a Linux sandbox. It carries out the set-up steps that
// Toolgate sends it, and starts the program.
//
// Toolgate runs its own binary again under the name [Name], and this package's init function takes
// over. Go runs that function as soon as the package's imports are initialised, so the package imports
// very little and the rest of the binary never starts up.
//
// In a PID namespace there are two such processes. The first does the duties of PID 1. The second is
// the program's parent, since some programs take a parent of 1 to mean that they are orphans. Without
// a namespace, the one process becomes the program.
//
// Descriptor 3 is the control socket, from which it reads the steps. It answers with the index of the
// step that failed and an errno, or with two zeros, and later sends the program's wait status. All
// numbers are 32 bits, little-endian. Descriptor 4 may hold a Landlock ruleset.
package sandboxinit

// Name is the whole command line of a process that is to set up a sandbox.
const Name = "toolgate-sandbox"

// Op is a kind of step. Its text is the verb of an error message.
type Op string

// The steps that build the file tree.
const (
	StopPropagation Op = "stop mounts from propagating out of"
	CloneTree       Op = "clone the mounts at" // for a later AttachTree
	AttachTree      Op = "attach the cloned mounts at"
	BindOldRoot     Op = "keep a second view of"  // for a later Pin
	NewRoot         Op = "mount an empty root on" // which also keeps that second view
	Pin             Op = "pin"                    // so that it cannot be renamed or removed
	ReadOnlyTree    Op = "make read-only all mounts at"
	ReadOnlyMount   Op = "make read-only the mount at"
	MountTmpfs      Op = "mount an empty folder on"
	MaskFile        Op = "mask" // with a file that cannot be opened
	MakeFolder      Op = "make the folder"
	MakeFile        Op = "make the file"   // whose content is Target
	MakeLink        Op = "make the link"   // to Target
	BindFile        Op = "replace"         // with the file at Target, read-only
	BindReadOnly    Op = "mount read-only" // for parts of /proc
	MountProc       Op = "mount"
	MountTerminals  Op = "mount terminals on"
	ForbidNesting   Op = "write 0 to" // the sysctl that limits mount namespaces
	BringUp         Op = "bring up"   // a network interface
)

// The steps that start the program.
const (
	Chdir          Op = "enter"
	AddArg         Op = "add the argument"
	AddEnv         Op = "add the variable"
	DropPrivileges Op = "take privileges from"
	ApplyLandlock  Op = "apply Landlock to"
	// AllowAccess adds a rule to the Landlock ruleset, with the rights in Target as 8 bytes.
	AllowAccess Op = "allow writing to"
	// InstallSeccomp installs the filter in Target, and sends its listener with two zeros.
	InstallSeccomp Op = "filter"
	// AdoptOrphans keeps orphans among Toolgate's descendants, whose system calls it may read.
	AdoptOrphans Op = "adopt the orphans of"
	StartChild   Op = "start"
	// ExecProgram reports no success: the control socket just closes.
	ExecProgram Op = "exec"
)

// Step is one thing to do. Text is most often a path.
type Step struct {
	Op           Op
	Text, Target string
}

// Encode writes the length of the whole, and then each text after its own length.
func Encode(steps []Step) []byte {
	var body []byte
	for _, step := range steps {
		for _, text := range [...]string{string(step.Op), step.Text, step.Target} {
			body = append(appendNumber(body, len(text)), text...)
		}
	}
	return append(appendNumber(nil, len(body)), body...)
}

func appendNumber(b []byte, n int) []byte {
	return append(b, byte(n), byte(n>>8), byte(n>>16), byte(n>>24))
}
