//! `wavejit inspect`.

use super::flags::LaunchFlags;
use super::metadata;
use super::outcome::{Failure, Output};
use super::setup::{Setup, chosen_gpu, load_kernel, load_module};
use super::terminal::{counted, table};
use crate::error::printable;
use crate::json::{error_json, location_json, merged};
use crate::{ErrorKind, Location, Module, Result, names};
use clap::ValueEnum;
use serde_json::{Value, json};
use wavejit_ir::{AccessKind, Barrier, Extent, InstKind, Param, ParamKind, Place, Sharing, calls};
use wavejit_jit::AccessShape;
use wavejit_runtime::module::Contents;
use wavejit_runtime::{array_bytes, describe_param};

#[derive(Clone, Copy, ValueEnum)]
enum Stage {
    /// The kernel as it was read, in SFIR text
    Sfir,
    /// The kernel after the JIT's passes
    Optimised,
    /// The plan of a workgroup, in steps that suit any machine
    Lowered,
    /// The plan as it is compiled
    Plan,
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

pub fn execute(flags: &Flags, as_json: bool) -> Result<Output, Failure> {
    let device = flags.launch.device().threads(1).build()?;
    let vector_bits = device.vector_bits().expect("the engine is the JIT");
    if let Some(stage) = flags.emit {
        let kernel = load_kernel(&flags.launch, &device)?;
        let setup = Setup::typical(&flags.launch, kernel)?;
        return Ok(emit(stage, &setup, vector_bits)?);
    }

    let module = load_module(&flags.launch, &device)?;
    let file = module.name();
    let format = module.contents().format();
    let count = counted(module.kernel_names().len() as u64, "kernel");
    let mut output = Output {
        text: format!(
            "{}: {format}, {count}; for {vector_bits}-bit vectors\n",
            printable(file)
        ),
        json: json!({"file": file, "format": format, "vector_bits": vector_bits}),
    };
    if let Contents::MachineCode(code) = module.contents() {
        output.append(metadata::of_file(code));
    }

    let chosen = match &flags.launch.entry {
        Some(name) => Some(module.position(name)?),
        None => None,
    };

    // Shapes take the JIT's passes to find, and a library may have hundreds of kernels to list.
    let is_machine_code = matches!(module.contents(), Contents::MachineCode(_));
    let is_library = is_machine_code && module.kernel_names().len() > 1;
    let with_accesses = !is_library || as_json || chosen.is_some();
    let mut kernels = Vec::new();
    for (index, name) in module.kernel_names().enumerate() {
        if chosen.is_none_or(|chosen| chosen == index) {
            let about = describe_kernel(&flags.launch, &module, index, name, with_accesses)?;
            output.text += &about.text;
            kernels.push(about.json);
        }
    }
    if !with_accesses {
        output.text += "\nFor a kernel's accesses, add --entry NAME.\n";
    }
    output.json["kernels"] = kernels.into();
    Ok(output)
}

/// All that is shown of the `index`th kernel of `module`.
fn describe_kernel(
    flags: &LaunchFlags,
    module: &Module,
    index: usize,
    name: &str,
    with_accesses: bool,
) -> Result<Output> {
    let mut output = Output {
        text: format!("\nkernel {}\n", printable(name)),
        json: json!({"name": name}),
    };

    // One kernel that cannot run does not hide the others.
    let summary = module
        .kernel_at(index)
        .and_then(|kernel| summarise(&Setup::typical(flags, kernel)?, with_accesses));
    let mut summary = match summary {
        Ok(summary) => summary,
        Err(error) if error.kind() != ErrorKind::Program => return Err(error),
        Err(error) => Output {
            text: format!("  cannot run: {error}\n"),
            json: error_json(&error),
        },
    };
    if let Some(demangled) = names::demangled(name) {
        output.text += &format!("  {}\n", printable(&demangled));
        summary.json["demangled"] = demangled.into();
    }
    output.append(summary);

    if let Contents::MachineCode(code) = module.contents() {
        let (loaded, position) = code.kernel(index);
        output.append(metadata::of_kernel(&loaded.object, position));
    }
    Ok(output)
}

fn emit(stage: Stage, setup: &Setup<'_>, vector_bits: u32) -> Result<Output> {
    let print = |kernel: &_| {
        setup
            .kernel
            .module
            .contents()
            .print(kernel, &setup.kernel.executable)
    };
    let text = match stage {
        Stage::Sfir => print(setup.kernel.ir()),
        Stage::Optimised => print(&setup.launch().explain()?.optimised),
        Stage::Lowered => setup.launch().explain()?.lowered,
        Stage::Plan => setup.launch().explain()?.plan,
        Stage::Clif => setup.launch().explain()?.clif,
        Stage::Asm => format!(
            "; {vector_bits}-bit vectors\n{}",
            setup.launch().explain()?.asm
        ),
    };
    let json = json!({"kernel": setup.kernel.name(), "vector_bits": vector_bits, "text": text});
    Ok(Output {
        json: merged(json, chosen_gpu(&setup.kernel).json),
        text,
    })
}

fn summarise(setup: &Setup<'_>, with_accesses: bool) -> Result<Output> {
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
    let resources = resources(kernel.ir());
    let accesses = if with_accesses {
        accesses(setup)?
    } else {
        setup.launch().validate()?;
        Output::of_json(Value::Null)
    };

    let text = section("arguments", table(rows)) + &resources.text + &accesses.text;
    let arguments: Vec<_> = params.iter().map(param_json).collect();
    Ok(Output {
        text,
        json: json!({"arguments": arguments, "resources": resources.json, "accesses": accesses.json}),
    })
}

/// One memory access, in the words that `inspect` uses.
struct Access<'a> {
    place: &'a Place,
    kind: &'static str,
    shape: &'static str,
}

/// The shape that the JIT finds for each access, in the file's order.
fn accesses(setup: &Setup<'_>) -> Result<Output> {
    let kernel = setup.kernel.ir();
    let launch = setup.launch();

    let mut accesses = Vec::new();
    for (loc, kind, shape) in launch.accesses()? {
        accesses.push(Access {
            place: kernel.place(loc),
            kind: match kind {
                AccessKind::Read => "read",
                AccessKind::Write => "write",
                AccessKind::Update => "update",
            },
            shape: match shape {
                AccessShape::Uniform => "uniform",
                AccessShape::Contiguous => "contiguous",
                AccessShape::Strided => "strided",
                AccessShape::Scattered => "scattered",
            },
        });
    }

    // Unrolling, inlining and wide instructions give one place several accesses.
    accesses.retain(|access| access.place.operation != calls::RECORD);
    let key = |access: &Access| {
        let start = access.place.span.as_ref().map(|span| span.start);
        (start, access.place.offset, access.kind, access.shape)
    };
    accesses.sort_by_key(key);
    accesses.dedup_by_key(|access| key(access));

    let mut rows = Vec::new();
    let mut json = Vec::new();
    for Access { place, kind, shape } in accesses {
        let location = Location::new(&kernel.source, place.clone());

        // A statement is quoted, but SFIR v1's JSON object would be too long.
        let excerpt = location.excerpt();
        let spelled = excerpt
            .as_ref()
            .map(|excerpt| &excerpt.text[excerpt.span.clone()]);
        let what = spelled
            .filter(|text| !text.starts_with('{'))
            .unwrap_or(&place.operation);

        rows.push([format!("  {location}"), shape.into(), what.into()]);
        json.push(json!({"kind": kind, "shape": shape, "location": location_json(&location)}));
    }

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
fn resources(kernel: &wavejit_ir::Kernel) -> Output {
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

    let mut rows = Vec::new();
    for (key, value) in json.as_object().into_iter().flatten() {
        if !value.is_null() && *value != false {
            rows.push([format!("  {}", key.replace('_', " ")), value.to_string()]);
        }
    }
    let text = section("resources", table(rows));
    Output { text, json }
}
