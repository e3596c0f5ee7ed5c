//! `wavejit replay`.

use super::flags::{EngineFlags, WidthFlag, engine_name, seconds};
use super::outcome::{Failure, Output};
use super::terminal::{counted, table};
use crate::error::printable;
use crate::json::merged;
use crate::queue::halt_error;
use crate::{Device, Error, ErrorKind};
use serde_json::json;
use std::fs::File;
use std::io::{BufReader, Seek};
use std::path::PathBuf;
use std::time::Duration;
use wavejit_queue::{self as queue, Difference, Halted, Listed, ReplayError, Replayed};
use wavejit_runtime::Control;

#[derive(clap::Args)]
#[group(id = "replay")]
pub struct Flags {
    /// What a queue recorded
    file: PathBuf,
    /// List the packets, and run nothing
    #[arg(long)]
    list: bool,
    /// End a kernel that runs this long; 0 for never
    #[arg(long, value_name = "SECONDS", default_value = "600", value_parser = seconds)]
    timeout: Duration,
    #[command(flatten)]
    engine: EngineFlags,
    #[command(flatten)]
    width: WidthFlag,
}

pub fn execute(flags: &Flags, as_json: bool) -> Result<Output, Failure> {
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
    let replayed = queue::replay(file, &device.0.agent, &mut control);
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
