// Package sandboxinit sets up a Linux sandbox from the inside. It carries out the
// steps that it is sent, and starts the program.
//
// It takes over in an init function. Go runs that as soon as the imports are
// ready, so importing next to nothing spares it the start-up of the whole binary.
//
// In a PID namespace it is two processes. The first does the duties of PID 1. The
// second is the program's parent, since some programs take a parent of 1 to mean
// that they are orphans. Without a namespace it becomes the program.
//
// On descriptor 3 it reads the steps. It answers with the index of the step that
// failed and an errno, or two zeros, and later with the program's wait status.
// All numbers are 32 bits, little-endian. Descriptor 4 may hold Landlock's rules.
package sandboxinit

// Name is the only argument of a process that is to be a warden.
const Name = "toolgate-sandbox"

// Op is a kind of step, worded for an error message.
type Op string

// The kinds of step.
const (
	Detach    Op = "detach the mounts below"
	Take      Op = "take" // copies the mounts at a path, for Place
	Place     Op = "place"
	Stash     Op = "stash" // prepares for Pin
	NewRoot   Op = "empty" // puts an empty folder in place of the root, and prepares for Pin
	Pin       Op = "pin"
	Freeze    Op = "freeze" // makes a mount and those below it read-only
	Cover     Op = "cover"  // puts an empty folder over one
	Seal      Op = "seal"   // makes a cover read-only
	Blank     Op = "blank"  // puts a file that cannot be opened over one
	Folder    Op = "make the folder"
	File      Op = "make the file" // which holds its Target
	Show      Op = "replace"       // puts the file at its Target over one, read-only
	Link      Op = "make the link"
	Proc      Op = "mount"
	Shield    Op = "shield" // makes part of /proc read-only
	NoNesting Op = "lower"
	Terminals Op = "mount terminals on"
	Loopback  Op = "bring up"
	Enter     Op = "enter"
	Arg       Op = "argument"
	Env       Op = "variable"
	Disarm    Op = "take privileges from"
	Restrict  Op = "apply Landlock to"
	Filter    Op = "filter" // its Target is a seccomp program, whose listener is sent with two zeros
	Run       Op = "start"
	Adopt     Op = "adopt the orphans of" // so that they stay descendants of Toolgate, which may then read their calls
	Become    Op = "exec"                 // its success closes the descriptor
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
