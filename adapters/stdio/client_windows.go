package stdio

import "os"

// pollStdin returns os.Stdin, since an inherited pipe cannot be made overlapped.
func pollStdin() (stdin *os.File, restore func()) { return os.Stdin, func() {} }
