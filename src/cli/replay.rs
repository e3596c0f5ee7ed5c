//! `wavejit replay`.

use super::flags::{EngineFlags, engine_name, seconds};
use super::outcome::{Failure, Output, merged};
use super::terminal::{counted, table};
use crate::error::printable;
use crate::queue::halt_error;
use crate::{Device, Error, ErrorKind};
use serde_json::json;
use std::fs::File;
use std::io::{BufReader, Seek};
use std::path::PathBuf;
use std::time::Duration;
use wavejit_runtime::Control;
use wavejit_runtime::queue::{self, Difference, Listed, ReplayError, Replayed};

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
}

pub fn execute(flags: &Flags) -> Result<Output, Failure> {
    let unreadable = |error| Error::io("read", &flags.file, error);
    let damaged =
        |why| Error::new(ErrorKind::Program, format!("cannot replay {}: {why}", flags.file.display()));
    let mut file = BufReader::new(File::open(&flags.file).map_err(unreadable)?);
    // All of it first, so that a damaged file is refused before anything runs.
    let listed = queue::list(&mut file).map_err(damaged)?;
    let mut output = listing(&listed);
    if flags.list {
        return Ok(output);
    }
    file.rewind().map_err(unreadable)?;
    let device = flags.engine.build(Device::builder())?;
    let mut control =
        Control { timeout: Some(flags.timeout).filter(|time| !time.is_zero()), ..Control::default() };
    let replayed = queue::replay(file, &device.0.agent, &mut control);
    let Replayed { matching_pages, outside_pages } = replayed.map_err(|error| match error {
        ReplayError::Damaged(why) => damaged(why).into(),
        ReplayError::Program(error) => Error::in_program(error).into(),
        ReplayError::Halted(halt) => halt_error(&halt).into(),
        ReplayError::Differs(difference) => mismatch(&difference),
    })?;
    let engine = engine_name(device.engine());
    output.text += &format!(
        "Replayed {} on {engine}: {} as recorded; {} written from outside the queue.\n",
        counted(listed.packets.len() as u64, "packet"),
        counted(matching_pages, "changed page"),
        counted(outside_pages, "page"),
    );
    let more = json!({"engine": engine, "matching_pages": matching_pages, "outside_pages": outside_pages});
    Ok(Output { json: merged(output.json, more), ..output })
}

fn listing(Listed { packets, halt }: &Listed) -> Output {
    let numbered = || packets.iter().enumerate();
    let mut text = table(
        numbered().map(|(index, (name, operands))| [index.to_string(), name.clone(), operands.clone()]),
    );
    let rows = numbered()
        .map(|(index, (name, operands))| json!({"index": index, "name": name, "operands": operands}));
    let mut json = json!({"packets": rows.collect::<Vec<_>>()});
    if let Some((index, why)) = halt {
        text += &format!("The recorded queue halted at packet {index}: {}\n", printable(why));
        json["halted"] = json!({"packet": index, "message": why});
    }
    Output { text, json }
}

fn mismatch(&Difference { packet, buffer, offset, recorded, replayed }: &Difference) -> Failure {
    Failure::Check {
        title: format!("the replay differs from the capture after packet {packet}"),
        notes: vec![format!(
            "byte {offset} of the buffer at {buffer:#x} is {replayed:#04x}, and was {recorded:#04x}"
        )],
        json: json!({"mismatch": {
            "packet": packet, "buffer": buffer, "offset": offset, "recorded": recorded, "replayed": replayed,
        }}),
    }
}
