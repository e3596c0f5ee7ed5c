//! `wavejit replay`.

use super::check::CheckFlags;
use super::flags::{EngineFlags, WidthFlag, engine_name, seconds};
use super::outcome::{Failure, Output};
use super::terminal::{counted, table};
use crate::error::printable;
use crate::json::{error_json, merged};
use crate::queue::{findings, halt_error};
use crate::{Device, Error, ErrorKind, Finding};
use annotate_snippets::Renderer;
use serde_json::json;
use std::fs::File;
use std::io::{BufReader, Seek};
use std::path::PathBuf;
use std::time::Duration;
use wavejit_queue::{self as queue, Checking, Difference, Halted, Listed, ReplayError, Replayed};
use wavejit_runtime::Control;

/// The findings that are printed as text. JSON has them all.
const SHOWN: usize = 50;

#[derive(clap::Args)]
#[group(id = "replay")]
#[command(mut_group("checking", |group| group.requires("check")))]
pub struct Flags {
    /// What a queue recorded
    file: PathBuf,
    /// List the packets, and run nothing
    #[arg(long)]
    list: bool,
    /// Look for data races, undefined values and missing waits too
    #[arg(long, conflicts_with = "list")]
    check: bool,
    /// End a kernel that runs this long; 0 for never
    #[arg(long, value_name = "SECONDS", default_value = "600", value_parser = seconds)]
    timeout: Duration,
    #[command(flatten)]
    engine: EngineFlags,
    #[command(flatten)]
    width: WidthFlag,
    #[command(flatten)]
    checks: CheckFlags,
}

pub fn execute(flags: &Flags, as_json: bool) -> Result<Output, Failure> {
    if !flags.check {
        return replay(flags, as_json, None);
    }

    let checks = flags.checks.checks()?;
    let checking = Checking::new(checks.settings);
    let outcome = replay(flags, as_json, Some(&checking));
    let findings = findings(checking.take(), &checks);
    if !findings.is_empty() {
        return Err(with_findings(outcome, findings));
    }

    let mut output = outcome?;
    output.text += "no findings\n";
    output.json["findings"] = json!([]);
    Ok(output)
}

/// The end of a replay that has findings. They come before a fault or a mismatch, which they may explain.
fn with_findings(outcome: Result<Output, Failure>, findings: Vec<Finding>) -> Failure {
    let (mut output, error) = match outcome {
        Ok(output) => (output, None),
        Err(Failure::Error(error)) if error.fault().is_some() => {
            (Output::of_json(error_json(&error)), Some(error))
        }
        Err(Failure::Check { title, notes, json }) => {
            let error = Error::new(ErrorKind::Fault, title);
            (
                Output::of_json(json),
                Some(notes.iter().fold(error, Error::note)),
            )
        }
        Err(refusal) => return refusal,
    };

    output.text += &counted(findings.len() as u64, "finding");
    if findings.len() > SHOWN {
        output.text += &format!("; {SHOWN} are shown, and --json lists all");
    }
    output.text += "\n";

    let renderer = Renderer::styled();
    let shown = findings.iter().take(SHOWN);
    let mut reports: Vec<_> = shown
        .map(|finding| finding.render_with(&renderer))
        .collect();
    reports.extend(error.map(|error| error.render_with(&renderer)));
    Failure::Reported {
        reports,
        output: output.into(),
        findings,
    }
}

fn replay(flags: &Flags, as_json: bool, checking: Option<&Checking>) -> Result<Output, Failure> {
    let unreadable = |error| Error::io("read", &flags.file, error);
    let damaged = |why| {
        Error::new(
            ErrorKind::Program,
            format!("cannot replay {}: {why}", flags.file.display()),
        )
    };

    let mut file = BufReader::new(File::open(&flags.file).map_err(unreadable)?);
    if !flags.list && file.rewind().is_err() {
        let why = "a capture is read twice, so it must be a file and not a pipe";
        return Err(Error::io("read", &flags.file, why).into());
    }

    // All of it first, so that a damaged file is refused before anything runs.
    let listed = queue::list(&mut file).map_err(damaged)?;
    let mut output = listing(&listed, as_json);
    if flags.list {
        return Ok(output);
    }

    file.rewind().map_err(unreadable)?;
    let device = flags.engine.build(flags.width.apply(Device::builder()))?;
    let mut control = Control {
        timeout: Some(flags.timeout).filter(|time| !time.is_zero()),
        ..Control::default()
    };
    let replayed = queue::replay(file, &device.0.agent, &mut control, checking);
    let Replayed {
        matching_pages,
        outside_pages,
    } = replayed.map_err(|error| match error {
        ReplayError::Damaged(why) => damaged(why).into(),
        ReplayError::Program(error) => Error::in_program(error).into(),
        ReplayError::Halted(halt) => halt_error(&halt).into(),
        ReplayError::Differs(difference) => mismatch(&difference),
        ReplayError::NoFault(Halted {
            packet, message, ..
        }) => Failure::Check {
            title: format!("packet {packet} faulted when it was captured, but not in the replay"),
            notes: vec![printable(&message)],
            json: json!({"mismatch": {"packet": packet, "recorded_fault": message}}),
        },
    })?;

    let engine = engine_name(device.engine());
    output.text += &format!(
        "Replayed {} on {engine}: {} as recorded; {} written from outside the queue.\n",
        counted(listed.packets.len() as u64, "packet"),
        counted(matching_pages, "changed page"),
        counted(outside_pages, "page"),
    );
    let more =
        json!({"engine": engine, "matching_pages": matching_pages, "outside_pages": outside_pages});
    Ok(Output {
        json: merged(output.json, more),
        ..output
    })
}

/// A capture may have millions of packets, so only the form that is asked for lists them.
fn listing(Listed { packets, halt }: &Listed, as_json: bool) -> Output {
    let packets = packets.iter().enumerate();
    let mut text = String::new();
    let mut json = json!({});
    if as_json {
        json["packets"] = packets
            .map(|(index, packet)| json!({"index": index, "name": packet.title, "operands": packet.operands}))
            .collect();
    } else {
        text = table(packets.map(|(index, packet)| {
            [
                index.to_string(),
                packet.title.clone(),
                packet.operands.clone(),
            ]
        }));
    }

    if let Some(Halted {
        packet, message, ..
    }) = halt
    {
        text += &format!(
            "The recorded queue halted at packet {packet}: {}\n",
            printable(message)
        );
        json["halted"] = json!({"packet": packet, "message": message});
    }
    Output { text, json }
}

fn mismatch(difference: &Difference) -> Failure {
    let Difference {
        packet,
        address,
        offset,
        recorded,
        replayed,
    } = *difference;
    Failure::Check {
        title: format!("the replay differs from the capture after packet {packet}"),
        notes: vec![format!(
            "byte {offset} of the buffer at {address:#x} is {replayed:#04x}, and was {recorded:#04x}"
        )],
        json: json!({"mismatch": {
            "packet": packet,
            "address": address,
            "offset": offset,
            "recorded": recorded,
            "replayed": replayed,
        }}),
    }
}
