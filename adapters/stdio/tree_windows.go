package stdio

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

// tree is a Job Object, whose processes Windows ends when Toolgate's handle closes.
type tree struct{ job windows.Handle }

func startTree(cmd *exec.Cmd) (*tree, error) {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return nil, fmt.Errorf("create a job object: %w", err)
	}
	t := &tree{job: job}
	if err := t.start(cmd); err != nil {
		_ = windows.CloseHandle(job)
		return nil, err
	}
	return t, nil
}

func (t *tree) start(cmd *exec.Cmd) error {
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	if _, err := windows.SetInformationJobObject(t.job, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits))); err != nil {
		return fmt.Errorf("set up a job object: %w", err)
	}
	// Suspended, the child can start nothing before it is in the job.
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_SUSPENDED | windows.CREATE_NO_WINDOW}
	if isBatchFile(cmd.Path) {
		system, err := windows.GetSystemDirectory()
		if err != nil {
			return err
		}
		if cmd.SysProcAttr.CmdLine, err = batchCommandLine(cmd.Path, cmd.Args[1:]); err != nil {
			return err
		}
		cmd.Path = system + `\cmd.exe`
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	if err := t.adopt(cmd.Process.Pid); err != nil {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		return fmt.Errorf("put the process in a job object: %w", err)
	}
	return nil
}

func (t *tree) adopt(pid int) error {
	const access = windows.PROCESS_SET_QUOTA | windows.PROCESS_TERMINATE | windows.PROCESS_SUSPEND_RESUME
	process, err := windows.OpenProcess(access, false, uint32(pid))
	if err != nil {
		return err
	}
	defer windows.CloseHandle(process) //nolint:errcheck // nothing to do about it
	if err := windows.AssignProcessToJobObject(t.job, process); err != nil {
		return err
	}
	// os/exec keeps no handle on the main thread, which ResumeThread would need.
	if status, _, _ := windows.NewLazySystemDLL("ntdll.dll").NewProc("NtResumeProcess").Call(uintptr(process)); status != 0 {
		return windows.NTStatus(status)
	}
	return nil
}

// startWatchdog does nothing, since the job object already ends with Toolgate.
func (*tree) startWatchdog() {}

// end gives no grace, since Windows has no SIGTERM.
func (t *tree) end(time.Duration) {
	_ = windows.TerminateJobObject(t.job, 1)
	_ = windows.CloseHandle(t.job)
}

// readWaiting is only called after a read deadline, which pipes on Windows do not have.
func readWaiting(*os.File, []byte) int { return 0 }

// writeRoom writes nothing, since any write to a Windows pipe may block.
func writeRoom(*os.File, []byte) (int, error) { return 0, nil }
