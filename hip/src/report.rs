//! Tells the user what went wrong: in words on standard error, and as JSON in the file of findings.

use crate::allocations::{self, History, Kind};
use crate::call::Address;
use crate::call_site::{CallSite, Place};
use crate::handles::lock;
use crate::settings::settings;
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::fs::OpenOptions;
use std::io::{self, Write};
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use wavejit::{Error, Fault, FaultKind, Finding, Kernel};

/// Where Linux puts them for a position-independent program.
const HOST_HEAP_AND_STACKS: Range<u64> = 0x5500_0000_0000..0x8000_0000_0000;

/// Says something that is no finding, on one line that cannot command a terminal.
pub fn warn(message: &str) {
    let escape = |c: char| match c.is_control() {
        true => c.escape_default().to_string(),
        false => c.to_string(),
    };
    let line: String = message.chars().map(escape).collect();
    print(&format!("wavejit: {line}"));
}

/// Says why a call was refused, since programs often ignore its code. Finding the words reads the program's line
/// tables, and a program may repeat its mistake without end, so only the first few are told.
pub fn refusal(explain: impl FnOnce() -> String) {
    const TOLD: usize = 20;
    static REFUSALS: AtomicUsize = AtomicUsize::new(0);

    match REFUSALS.fetch_add(1, Relaxed) {
        0..TOLD => warn(&explain()),
        TOLD => warn("more calls are being refused; only their codes will say so"),
        _ => {}
    }
}

/// In one piece, so that the reports of threads and processes do not mix.
pub fn print(report: &str) {
    // There is nowhere left to tell of a failure here.
    let _ = io::stderr().write_all(format!("{report}\n").as_bytes());
}

/// Appends a line to the file of findings, with one `write`, since other processes append too.
pub fn record(mut finding: Value) {
    let Some(path) = settings()
        .ok()
        .and_then(|settings| settings.findings.as_ref())
    else {
        return;
    };
    finding["process"] = std::process::id().into();

    let file = OpenOptions::new().append(true).create(true).open(path);
    if let Err(error) = file.and_then(|mut file| file.write_all(format!("{finding}\n").as_bytes()))
    {
        warn(&format!(
            "cannot record a finding in {}: {error}",
            path.display()
        ));
    }
}

fn kind_name(kind: Kind) -> &'static str {
    match kind {
        Kind::Device | Kind::Variable => "device",
        Kind::Pinned => "pinned",
        Kind::Managed => "managed",
        Kind::Registered(_) => "registered",
    }
}

pub fn byte_count(count: u64) -> String {
    match count {
        1 => "1 byte".into(),
        _ => format!("{count} bytes"),
    }
}

/// An allocation, as a noun phrase.
pub fn describe(history: &History) -> String {
    let allocation = &history.allocation;
    let (len, kind, start) = (
        byte_count(allocation.len),
        kind_name(allocation.kind),
        allocation.start,
    );
    let mut words = match &allocation.variable {
        Some(name) => format!("the {kind} variable `{name}`, of {len}"),
        None => format!(
            "{len} of {kind} memory at {start:#x}, from {}",
            allocation.made_by
        ),
    };
    if let Some(freed_by) = &history.freed_by {
        words += &format!(", freed by {freed_by}");
    }
    words
}

pub fn place_json(site: &CallSite) -> Value {
    match site.place() {
        Some(Place::Line { file, line }) => json!({"file": file, "line": line}),
        Some(Place::Code { object, address }) => {
            json!({"object": object.to_string_lossy(), "address": address})
        }
        None => json!({}),
    }
}

fn call_json(site: &CallSite) -> Value {
    let mut call = place_json(site);
    call["function"] = site.function.into();
    call
}

pub fn allocation_json(history: &History) -> Value {
    let allocation = &history.allocation;
    let mut json = json!({
        "kind": kind_name(allocation.kind),
        "address": allocation.start,
        "size": allocation.len,
    });
    match &allocation.variable {
        Some(name) => json["variable"] = name.as_str().into(),
        None => json["made_by"] = call_json(&allocation.made_by),
    }
    if let Some(freed_by) = &history.freed_by {
        json["freed_by"] = call_json(freed_by);
    }
    json
}

/// The allocation that a bad access aimed at.
fn target_of(fault: &Fault) -> Option<History> {
    let start = fault.address()?.wrapping_sub(fault.offset()? as u64);
    allocations::history(start).or_else(|| allocations::history(fault.address()?))
}

/// Whether this is the first finding of its kind at its places. A kernel may be launched a million times.
fn is_new(finding: &Finding) -> bool {
    static SEEN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    let place = |fault: &Fault| fault.location().map(|at| format!("{at:?}"));
    let fault = finding.fault();
    let key = (
        finding.kind(),
        fault.kernel(),
        place(fault),
        finding.earlier().map(place),
    );
    lock(&SEEN).insert(format!("{key:?}"))
}

/// Whether a finding is a fault, which has ended its launch.
pub fn is_fault(finding: &Finding) -> bool {
    finding.earlier().is_none()
        && !matches!(
            finding.kind(),
            FaultKind::DataRace
                | FaultKind::UninitializedRead
                | FaultKind::MissingWait
                | FaultKind::UndefinedRegister
        )
}

/// Reports what a kernel did wrong.
pub fn finding(kernel: &Kernel, mut finding: Finding) {
    if !is_fault(&finding) && !is_new(&finding) {
        return;
    }
    let mut json: Value = serde_json::from_str(&finding.to_json()).unwrap_or_default();

    if let Some(name) = kernel.demangled_name() {
        finding.add_note(format!("the kernel is `{name}`"));
        json["kernel_signature"] = name.into();
    }
    if let Some(history) = target_of(finding.fault()) {
        finding.add_note(format!("the allocation is {}", describe(&history)));
        json["allocation"] = allocation_json(&history);
    } else if finding
        .fault()
        .address()
        .is_some_and(|at| HOST_HEAP_AND_STACKS.contains(&at))
    {
        finding.add_note("that looks like the host's own memory, which a kernel reaches only if it is registered");
    }
    if finding
        .fault()
        .location()
        .is_some_and(|at| at.origin().is_none())
    {
        finding.add_note("build with -g to see source lines");
    }

    record(json);
    print(&finding.render());
}

/// Reports a kernel or a module that wavejit cannot run. The program may ignore the code that it gets, and must not
/// then seem to have passed.
pub fn unsupported(error: &Error, kernel: Option<&str>) {
    let refusal: Value = serde_json::from_str(&error.to_json()).unwrap_or_default();
    let mut json = refusal["error"].clone();
    json["kind"] = FaultKind::Unsupported.to_string().into();
    if let Some(kernel) = kernel {
        json["kernel"] = kernel.into();
    }

    record(json);
    print(&error.render());
}

/// Reports a copy or a fill whose memory was freed before its turn came.
pub fn stale_transfer(address: Address, len: u64) {
    let mut message =
        format!("a stream came to copy or set {len} bytes at {address:#x} after they were freed");
    let mut json =
        json!({"kind": FaultKind::UseAfterFree.to_string(), "address": address, "size": len});
    if let Some(history) = allocations::history(address) {
        message += &format!("; the allocation was {}", describe(&history));
        json["allocation"] = allocation_json(&history);
    }

    warn(&message);
    json["message"] = message.into();
    record(json);
}
