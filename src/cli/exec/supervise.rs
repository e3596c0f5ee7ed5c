//! Runs the program as a child, in such a way that whoever signals or waits for this process sees the program.
//!
//! This process has to outlive the program to write the report. It blocks signals and takes them one at a time, so
//! there are no handlers, and the program inherits the mask and the ignored signals that this process was given.

#![allow(
    unsafe_code,
    reason = "the standard library has no interface to signals"
)]

use crate::{Error, Result};
use libc::{c_int, pid_t, siginfo_t, sigset_t};
use std::io;
use std::mem::zeroed;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitCode, ExitStatus};
use std::ptr::null_mut;

/// These must stop this process too, or a shell would not see that its job has stopped.
const JOB_CONTROL: [c_int; 3] = [libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU];

/// A shell's status for a process that a signal ended is this plus the signal.
const SIGNALLED: c_int = 128;

pub struct Program {
    path: PathBuf,
    child: Child,
    /// The signals that this process has blocked.
    taken: sigset_t,
}

impl Program {
    pub fn start(mut command: Command) -> Result<Self> {
        // SAFETY: a set of signals is plain data, and each pointer is to a live one.
        let (taken, inherited_mask) = unsafe {
            let (mut taken, mut inherited_mask) = (zeroed(), zeroed());
            libc::sigfillset(&mut taken);
            for signal in JOB_CONTROL {
                libc::sigdelset(&mut taken, signal);
            }
            libc::sigprocmask(libc::SIG_BLOCK, &taken, &mut inherited_mask);
            (taken, inherited_mask)
        };

        // While SIGCHLD is ignored, the kernel throws a child's status away.
        // SAFETY: the default action runs none of our code.
        let inherited_action = unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };

        // SAFETY: between fork and exec the closure makes only system calls, which neither lock nor allocate.
        unsafe {
            command.pre_exec(move || {
                // SIGKILL cannot be passed on, so have the kernel do it.
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong);
                libc::signal(libc::SIGCHLD, inherited_action);
                libc::sigprocmask(libc::SIG_SETMASK, &inherited_mask, null_mut());
                Ok(())
            });
        }

        let path = PathBuf::from(command.get_program());
        let child = command.spawn().map_err(|error| refusal(&path, error))?;
        Ok(Self { path, child, taken })
    }

    /// Passes signals on until the program has ended.
    pub fn wait(mut self) -> Result<ExitStatus> {
        let pid = self.child.id() as pid_t;
        loop {
            let ended = self.child.try_wait();
            if let Some(status) = ended.map_err(|error| Error::io("wait for", &self.path, error))? {
                return Ok(status);
            }

            // SAFETY: `siginfo_t` is plain data. The child has not been reaped, so its id is still its own.
            unsafe {
                let mut info = zeroed();
                let signal = libc::sigwaitinfo(&self.taken, &mut info);
                if signal > 0 && is_for_program(&info, pid) {
                    libc::kill(pid, signal);
                }
            }
        }
    }
}

/// Whether the program would have had this signal in our place, and has not had it already.
fn is_for_program(info: &siginfo_t, program: pid_t) -> bool {
    let is_from_process = matches!(
        info.si_code,
        libc::SI_USER | libc::SI_QUEUE | libc::SI_TKILL
    );
    if is_from_process {
        // SAFETY: a signal from a process has its sender.
        return unsafe { info.si_pid() } != program;
    }

    match info.si_signo {
        libc::SIGCHLD => false,
        // A terminal sends these to the whole process group.
        libc::SIGINT | libc::SIGQUIT | libc::SIGWINCH => false,
        // It tells only a session's leader that it has hung up; the group is told when the leader ends.
        libc::SIGHUP => rustix::process::getsid(None) == Ok(rustix::process::getpid()),
        _ => true,
    }
}

fn refusal(program: &Path, error: io::Error) -> Error {
    let is_missing = error.kind() == io::ErrorKind::NotFound;
    let refusal = Error::io("run", program, error);
    if !is_missing || !program.is_file() {
        refusal
    } else if program.parent() == Some(Path::new("")) {
        refusal.note(format!(
            "it is not on the PATH; write `./{}`",
            program.display()
        ))
    } else {
        refusal.note("the file is there, but the interpreter that it names is not")
    }
}

/// Ends this process by the signal that ended the program. It returns only in the first process of a container,
/// which cannot signal itself.
pub fn die_of(signal: c_int) -> ExitCode {
    // SAFETY: the set is plain data, and the default action runs none of our code.
    unsafe {
        // A core dump of this process would replace the program's.
        libc::prctl(libc::PR_SET_DUMPABLE, 0 as libc::c_ulong);
        libc::signal(signal, libc::SIG_DFL);

        let mut only = zeroed();
        libc::sigemptyset(&mut only);
        libc::sigaddset(&mut only, signal);
        libc::sigprocmask(libc::SIG_UNBLOCK, &only, null_mut());
        libc::raise(signal);
    }
    ExitCode::from((SIGNALLED + signal) as u8)
}
