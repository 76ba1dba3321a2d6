// Package egress limits what a sandboxed program connects to, and which hooks it writes.
// It works on Linux only. The program runs under the seccomp filter of a Guard, and the
// guard, outside the sandbox, answers the system calls that the filter stops.
//
// A call that is allowed to continue reads its address and its descriptor
// again, and another thread may have changed both. No limit depends on that:
//
//   - Where hosts are limited, no connect continues. The guard connects to the
//     host itself and relays the data over a loopback connection, whose other
//     end replaces the program's socket. It also answers the DNS queries.
//   - Where only Unix sockets are limited, TCP and UDP calls continue, and the
//     program never holds a Unix socket that the kernel would connect. It gets
//     a placeholder, which the guard replaces with a connected or a listening
//     socket.
//   - Where hooks are guarded, Landlock lets the program itself write nothing in
//     its given folders, so a call that continues fails there. The guard checks
//     each write, carries it out, and hands the program any file that it opened.
//
// The guard reads addresses from the program's memory, so its process must be
// allowed to trace the program.
package egress
