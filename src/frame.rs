//! The stack of calls that led to an instruction, and which of its frames are the user's own.

use crate::location::clip;
use crate::names::function_name;
use std::fmt;
use wavejit_ir::calls::{Caller, DebugInfo, SourceFrame};
use wavejit_ir::{Place, Source};

/// The characters of a function's name that a report shows. A template's can fill a screen.
const NAME_SHOWN: usize = 80;

/// What clang puts before the name of an OpenCL kernel, to name the function that is its body.
const OPENCL_BODY: &str = "__clang_ocl_kern_imp_";

/// Runs of folders that mark a file as the system's or a library's. A library's name alone would not do, since
/// users name their own folders after what they use.
const LIBRARY_FOLDERS: [&str; 23] = [
    "usr/include",
    "include/c++",
    "lib/clang",
    "lib64/clang",
    "include/hip",
    "hip/amd_detail",
    "include/hsa",
    "include/rocprim",
    "include/hipcub",
    "include/thrust",
    "include/rocwmma",
    "include/rocrand",
    "include/hiprand",
    "include/ck",
    "include/ck_tile",
    "cuda/std",
    "amd/device-libs",
    "torch/include",
    "torch/_inductor",
    "triton/language",
    "triton/tools",
    "triton/experimental",
    // What hipRTC puts before a program.
    "hiprtc_runtime.h",
];

fn is_library(path: &str) -> bool {
    let is_whole = |(start, found): (usize, &str)| {
        let (before, after) = (&path[..start], &path[start + found.len()..]);
        (before.is_empty() || before.ends_with('/')) && (after.is_empty() || after.starts_with('/'))
    };
    LIBRARY_FOLDERS
        .iter()
        .any(|folders| path.match_indices(folders).any(is_whole))
}

/// One function in the [stack](crate::Location::stack) of a machine instruction, and the line that it had reached.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frame {
    function: Option<String>,
    file: String,
    line: usize,
    instruction_offset: u64,
    is_approximate: bool,
    is_cut: bool,
}

impl Frame {
    /// The function's name, demangled and without its parameters.
    pub fn function(&self) -> Option<&str> {
        self.function.as_deref()
    }

    /// The source file; or the code object, if the line is not known.
    pub fn file(&self) -> &str {
        &self.file
    }

    /// The line, from 1; or 0 if it is not known, as in a function that was compiled without line tables.
    pub fn line(&self) -> usize {
        self.line
    }

    /// The address of its instruction in the code object. Functions that the compiler inlined share their caller's.
    pub fn instruction_offset(&self) -> u64 {
        self.instruction_offset
    }

    /// Whether the compiler gave the instruction no line of its own, so that this is the line of a neighbour.
    pub fn is_approximate(&self) -> bool {
        self.is_approximate
    }

    /// Whether the stack is cut here: the calls that led to this frame are missing, up to the next frame.
    pub fn is_cut(&self) -> bool {
        self.is_cut
    }
}

impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { file, line, .. } = self;
        let function = clip(self.function().unwrap_or("?"), NAME_SHOWN);
        if *line == 0 {
            return write!(f, "{function} ({file}+{:#x})", self.instruction_offset);
        }

        write!(f, "{function} ({file}:{line})")?;
        if self.is_approximate {
            f.write_str(", or nearby")?;
        }
        Ok(())
    }
}

/// The frames of a place, innermost first. It has none unless it is a machine instruction.
#[derive(Default)]
pub(crate) struct Stacks {
    pub likely: Vec<Frame>,
    /// Another reading of the line tables, where they leave room for two.
    pub other: Vec<Frame>,
}

impl Stacks {
    pub fn of(source: &Source, place: &Place) -> Self {
        let (Some(debug_info), Some(offset)) = (&source.debug_info, place.offset) else {
            return Self::default();
        };

        let callers = with_tail_calls(&**debug_info, offset, &place.callers);
        let whole = |innermost: &[SourceFrame]| {
            let mut stack = Vec::from_iter(frames(source, innermost, offset));
            for &caller in &callers {
                match (caller, stack.last_mut()) {
                    (Caller::At(call), _) => {
                        let inlined = debug_info.frames(call.into());
                        stack.extend(frames(source, &inlined.likely, call.into()));
                    }
                    (Caller::Unknown, Some(callee)) => callee.is_cut = true,
                    (Caller::Unknown, None) => {}
                }
            }
            forget_false_names(&mut stack);
            without_stub(stack)
        };

        let innermost = debug_info.frames(offset);
        Self {
            likely: whole(&innermost.likely),
            other: innermost.other.as_deref().map(whole).unwrap_or_default(),
        }
    }
}

/// The `callers` of the instruction at `offset`, and between them those that have left no trace.
fn with_tail_calls(debug_info: &dyn DebugInfo, offset: u64, callers: &[Caller]) -> Vec<Caller> {
    let mut all = Vec::new();
    let mut reached = Some(offset);
    for &caller in callers {
        if let (Caller::At(call), Some(reached)) = (caller, reached) {
            all.extend(debug_info.tail_calls(call, reached));
        }
        all.push(caller);
        reached = match caller {
            Caller::At(call) => Some(call.into()),
            Caller::Unknown => None,
        };
    }
    all
}

fn frames(
    source: &Source,
    inlined: &[SourceFrame],
    instruction_offset: u64,
) -> impl Iterator<Item = Frame> {
    inlined.iter().map(move |frame| {
        let (file, line) = (frame.origin.clone()).unwrap_or_else(|| (source.name.clone(), 0));
        let symbol = frame.function.as_deref();
        Frame {
            function: symbol.map(|symbol| function_name(symbol.trim_start_matches(OPENCL_BODY))),
            file,
            line: line as usize,
            instruction_offset,
            is_approximate: frame.is_approximate,
            is_cut: false,
        }
    })
}

/// Triton gives each function that it inlines the name of its kernel.
fn forget_false_names(stack: &mut [Frame]) {
    if let [callees @ .., kernel] = stack {
        for callee in callees {
            if callee.file.ends_with(".py") && callee.function == kernel.function {
                callee.function = None;
            }
        }
    }
}

/// Clang makes a kernel of OpenCL C a stub that calls its body. That language has no recursion, so a kernel that
/// seems to call itself is that stub.
fn without_stub(mut stack: Vec<Frame>) -> Vec<Frame> {
    if let [.., body, stub] = &stack[..]
        && !stub.is_cut
        && body.function.is_some()
        && body.function == stub.function
        && (stub.file.ends_with(".cl") || stub.line == 0)
    {
        stack.pop();
    }
    stack
}

/// The innermost frame in the user's own files; or, if all are in libraries, the innermost that has a line.
pub(crate) fn users_own(stack: &[Frame]) -> Option<&Frame> {
    let with_lines = || stack.iter().filter(|frame| frame.line != 0);
    with_lines()
        .find(|frame| !is_library(&frame.file))
        .or_else(|| with_lines().next())
}

#[cfg(test)]
mod tests {
    use super::is_library;

    #[test]
    fn libraries_are_known_by_their_folders() {
        for header in [
            "/opt/rocm-6.2.0/include/hip/amd_detail/amd_hip_atomic.h",
            "/opt/rocm/include/rocprim/block/detail/../block_scan.hpp",
            "/usr/bin/../lib/gcc/x86_64-linux-gnu/12/../../../../include/c++/12/array",
            "/usr/lib/llvm-22/lib/clang/22/include/__clang_hip_math.h",
            "/venv/lib/python3.11/site-packages/triton/language/standard.py",
            "hiprtc_runtime.h",
        ] {
            assert!(is_library(header), "{header}");
        }
        for own in [
            "/home/me/hip/thrust/scan.hip",
            "/home/me/include/hippo/tile.h",
            "/home/me/my_triton/language/model.py",
            "/venv/lib/python3.11/site-packages/liger_kernel/ops/rms_norm.py",
        ] {
            assert!(!is_library(own), "{own}");
        }
    }
}
