//! `wavejit inspect`.

use super::flags::LaunchFlags;
use super::metadata;
use super::outcome::{Failure, Output, error_json, merged};
use super::terminal::{counted, table};
use crate::contents::Contents;
use crate::error::printable;
use crate::{Kernel, Result};
use clap::ValueEnum;
use serde_json::{Value, json};
use wavejit_ir::{Extent, Param, ParamKind, Sharing};
use wavejit_runtime::{array_bytes, describe_param};

#[derive(Clone, Copy, ValueEnum)]
enum Stage {
    /// The kernel as it was read, in SFIR text
    Sfir,
}

#[derive(clap::Args)]
pub struct Flags {
    /// Show this stage of compilation instead of the summary
    #[arg(long, value_name = "STAGE")]
    emit: Option<Stage>,
    #[command(flatten)]
    launch: LaunchFlags,
}

pub fn execute(flags: &Flags) -> Result<Output, Failure> {
    let device = flags.launch.device().threads(1).build()?;
    if let Some(stage) = flags.emit {
        return Ok(emit(stage, super::setup::load_kernel(&flags.launch, &device)?)?);
    }
    let module = device.load(&flags.launch.kernel)?;
    let (file, format) = (module.name(), module.contents().format());
    let mut text =
        format!("{}: {format}, {}\n", printable(file), counted(module.kernel_names().len() as u64, "kernel"));
    let mut json = json!({"file": file, "format": format});
    let loaded = if let Contents::CodeObject(loaded) = module.contents() { Some(loaded) } else { None };
    if let Some(about) = loaded.map(|loaded| metadata::of_file(&loaded.object)) {
        text += &about.text;
        json = merged(json, about.json);
    }
    let mut kernels = Vec::new();
    let entry = flags.launch.entry.as_deref();
    entry.map(|name| module.position(name)).transpose()?;
    let names = module.kernel_names().enumerate();
    for (index, name) in names.filter(|&(_, name)| entry.is_none_or(|entry| entry == name)) {
        // One kernel that cannot run does not hide the others.
        let Output { text: about, json } = match module.kernel_at(index) {
            Ok(kernel) => summarise(kernel)?,
            Err(error) => Output { text: format!("  cannot run: {error}\n"), json: error_json(&error) },
        };
        text += &format!("\nkernel {}\n{about}", printable(name));
        let mut json = merged(json!({"name": name}), json);
        if let Some(about) =
            loaded.map(|loaded| metadata::of_kernel(&loaded.object, loaded.launchable[index]))
        {
            text += &about.text;
            json = merged(json, about.json);
        }
        kernels.push(json);
    }
    Ok(Output { text, json: merged(json, json!({"kernels": kernels})) })
}

fn emit(stage: Stage, kernel: Kernel) -> Result<Output> {
    let text = match stage {
        Stage::Sfir => wavejit_frontends::text::print(kernel.ir()),
    };
    Ok(Output { json: json!({"kernel": kernel.name(), "text": text}), text })
}

fn summarise(kernel: Kernel) -> Result<Output> {
    let params = &kernel.ir().signature.params;
    let rows = params.iter().enumerate().map(|(index, param)| {
        [
            format!("  {index}"),
            param.name.clone(),
            describe_param(param),
            format!("at offset {}", param.offset),
        ]
    });
    let (resource_rows, resources) = resources(kernel.ir());
    let text = section("arguments", table(rows)) + &section("resources", resource_rows);
    let arguments: Vec<_> = params.iter().map(param_json).collect();
    Ok(Output { text, json: json!({"arguments": arguments, "resources": resources}) })
}

fn section(title: &str, rows: String) -> String {
    if rows.is_empty() { rows } else { format!("  {title}\n{rows}") }
}

fn param_json(param: &Param) -> Value {
    let (kind, cell) = match param.kind {
        ParamKind::Buffer(cell) => ("buffer", cell),
        ParamKind::Scalar(cell) => ("scalar", Some(cell)),
        ParamKind::Bytes(cell) => ("value", cell),
        ParamKind::GroupOffset { .. } => ("group", None),
    };
    let ty = cell.map(|cell| cell.name());
    json!({"name": param.name, "kind": kind, "type": ty, "offset": param.offset, "size": param.size})
}

/// What the kernel uses and demands, as a table and as JSON.
fn resources(kernel: &wavejit_ir::Kernel) -> (String, Value) {
    let signature = &kernel.signature;
    let (mut operations, mut barriers) = (0, 0);
    kernel.body.each_inst(&mut |inst| {
        use wavejit_ir::{Barrier, InstKind};
        operations += 1;
        barriers += u32::from(matches!(inst.kind, InstKind::Barrier(Barrier::Whole | Barrier::Wait)));
    });
    let json = json!({
        "kernarg_bytes": signature.kernarg_bytes,
        "group_bytes": array_bytes(kernel, Sharing::Group, 0),
        "dynamic_group_memory": kernel.arrays.iter().any(|array| array.extent != Extent::Fixed),
        "private_bytes": array_bytes(kernel, Sharing::Private, 0),
        "required_workgroup": signature.required_workgroup,
        "max_workgroup_items": signature.max_workgroup_items,
        "whole_workgroups": signature.whole_workgroups,
        "wave_size": signature.wave_size,
        "operations": operations,
        "barriers": barriers,
    });
    let stated =
        json.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null() && **value != false);
    (table(stated.map(|(key, value)| [format!("  {}", key.replace('_', " ")), value.to_string()])), json)
}
