//! `wavejit inspect`.

use super::flags::LaunchFlags;
use super::metadata;
use super::outcome::{Failure, Output, error_json, location_json, merged};
use super::setup::{Setup, load_kernel};
use super::terminal::{counted, table};
use crate::contents::Contents;
use crate::error::printable;
use crate::{ErrorKind, Location, Result, names, printed_image};
use clap::ValueEnum;
use serde_json::{Value, json};
use wavejit_ir::{AccessKind, Barrier, Extent, InstKind, Param, ParamKind, Sharing};
use wavejit_jit::AccessShape;
use wavejit_runtime::{array_bytes, describe_param};

#[derive(Clone, Copy, ValueEnum)]
enum Stage {
    /// The kernel as it was read, in SFIR text
    Sfir,
    /// The kernel after the JIT's passes
    Optimised,
    /// Cranelift's input
    Clif,
    /// The machine code
    Asm,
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
        return Ok(emit(
            stage,
            &Setup::typical(&flags.launch, load_kernel(&flags.launch, &device)?)?,
        )?);
    }
    let module = device.load(&flags.launch.kernel)?;
    let (file, format) = (module.name(), module.contents().format());
    let mut text = format!(
        "{}: {format}, {}\n",
        printable(file),
        counted(module.kernel_names().len() as u64, "kernel")
    );
    let mut json = json!({"file": file, "format": format});
    let loaded = if let Contents::MachineCode(code) = module.contents() {
        Some(code)
    } else {
        None
    };
    if let Some(about) = loaded.map(metadata::of_file) {
        text += &about.text;
        json = merged(json, about.json);
    }
    let mut kernels = Vec::new();
    let entry = flags
        .launch
        .entry
        .as_deref()
        .map(|name| module.position(name))
        .transpose()?;
    let listed = module.kernel_names().enumerate();
    for (index, name) in listed.filter(|&(index, _)| entry.is_none_or(|entry| entry == index)) {
        // One kernel that cannot run does not hide the others.
        let summary = module
            .kernel_at(index)
            .and_then(|kernel| summarise(&Setup::typical(&flags.launch, kernel)?));
        let Output { text: about, json } = match summary {
            Ok(summary) => summary,
            Err(error) if error.kind() != ErrorKind::Program => return Err(error.into()),
            Err(error) => Output {
                text: format!("  cannot run: {error}\n"),
                json: error_json(&error),
            },
        };
        let mut json = merged(json!({"name": name}), json);
        text += &format!("\nkernel {}\n", printable(name));
        if let Some(demangled) = names::demangled(name) {
            text += &format!("  {}\n", printable(&demangled));
            json["demangled"] = demangled.into();
        }
        text += &about;
        if let Some((loaded, position)) = loaded.map(|code| code.kernel(index)) {
            let about = metadata::of_kernel(&loaded.object, position);
            text += &about.text;
            json = merged(json, about.json);
        }
        kernels.push(json);
    }
    Ok(Output {
        text,
        json: merged(json, json!({"kernels": kernels})),
    })
}

fn emit(stage: Stage, setup: &Setup<'_>) -> Result<Output> {
    let print = |kernel: &_| printed_image::print(kernel, &setup.kernel);
    let text = match stage {
        Stage::Sfir => print(setup.kernel.ir()),
        Stage::Optimised => print(&setup.launch().explain()?.optimised),
        Stage::Clif => setup.launch().explain()?.clif,
        Stage::Asm => setup.launch().explain()?.asm,
    };
    Ok(Output {
        json: json!({"kernel": setup.kernel.name(), "text": text}),
        text,
    })
}

fn summarise(setup: &Setup<'_>) -> Result<Output> {
    let kernel = &setup.kernel;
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
    let accesses = accesses(setup)?;
    let text =
        section("arguments", table(rows)) + &section("resources", resource_rows) + &accesses.text;
    let arguments: Vec<_> = params.iter().map(param_json).collect();
    Ok(Output {
        text,
        json: json!({"arguments": arguments, "resources": resources, "accesses": accesses.json}),
    })
}

/// The shape that the JIT finds for each access, in the file's order.
fn accesses(setup: &Setup<'_>) -> Result<Output> {
    let (kernel, launch) = (setup.kernel.ir(), setup.launch());
    let named = launch
        .explain()?
        .accesses
        .into_iter()
        .map(|(loc, kind, shape)| {
            let kind = match kind {
                AccessKind::Read => "read",
                AccessKind::Write => "write",
                AccessKind::Update => "update",
            };
            let shape = match shape {
                AccessShape::Uniform => "uniform",
                AccessShape::Contiguous => "contiguous",
                AccessShape::Strided => "strided",
                AccessShape::Scattered => "scattered",
            };
            (kernel.place(loc), kind, shape)
        });
    // Unrolling and wide instructions give one place several accesses.
    let mut named: Vec<_> = named.collect();
    named.sort_by_key(|&(place, kind, shape)| {
        (
            place.span.as_ref().map(|span| span.start),
            place.offset,
            kind,
            shape,
        )
    });
    named.dedup();

    let (rows, json): (Vec<_>, Vec<_>) = named
        .into_iter()
        .map(|(place, kind, shape)| {
            let location = Location::new(&kernel.source, place.clone());
            let spelled = location
                .excerpt
                .as_ref()
                .map(|excerpt| &excerpt.text[excerpt.span.clone()]);
            let what = spelled
                .filter(|text| !text.starts_with('{'))
                .unwrap_or(&place.operation);
            let row = [format!("  {location}"), shape.into(), what.into()];
            (
                row,
                json!({"kind": kind, "shape": shape, "location": location_json(&location)}),
            )
        })
        .unzip();
    let geometry = launch.validate()?.dispatch().geometry;
    let title = format!(
        "accesses, in workgroups of {:?} and waves of {}",
        geometry.workgroup, geometry.wave_size
    );
    Ok(Output {
        text: section(&title, table(rows)),
        json: json.into(),
    })
}

fn section(title: &str, rows: String) -> String {
    if rows.is_empty() {
        rows
    } else {
        format!("  {title}\n{rows}")
    }
}

fn param_json(param: &Param) -> Value {
    let (kind, cell) = match param.kind {
        ParamKind::Buffer(cell) => ("buffer", cell),
        ParamKind::Scalar(cell) => ("scalar", Some(cell)),
        ParamKind::Bytes(cell) => ("value", cell),
        ParamKind::GroupOffset { .. } => ("group", None),
    };
    let ty = cell.map(|cell| cell.name());
    let name = Some(&param.name).filter(|name| !name.is_empty());
    json!({"name": name, "kind": kind, "type": ty, "offset": param.offset, "size": param.size})
}

/// What the kernel uses and demands, as a table and as JSON.
fn resources(kernel: &wavejit_ir::Kernel) -> (String, Value) {
    let signature = &kernel.signature;
    let (mut operations, mut barriers) = (0, 0);
    kernel.body.each_inst(&mut |inst| {
        operations += 1;
        barriers += u32::from(matches!(
            inst.kind,
            InstKind::Barrier(Barrier::Whole | Barrier::Wait)
        ));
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
    let stated = json
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(_, value)| !value.is_null() && **value != false);
    (
        table(
            stated.map(|(key, value)| [format!("  {}", key.replace('_', " ")), value.to_string()]),
        ),
        json,
    )
}
