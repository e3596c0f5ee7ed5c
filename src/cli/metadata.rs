//! What `inspect` shows of a code object: all of its metadata, and each kernel's descriptor.

use super::outcome::Output;
use super::terminal::{counted, table};
use crate::error::printable;
use crate::names;
use serde_json::{Value, json};
use wavejit_frontends::amdgpu::{CodeObject, Container, Field, KernelKind};
use wavejit_runtime::module::MachineCode;

/// The members of `object` that say something, each value as people read it.
fn stated(object: &Value) -> impl Iterator<Item = (&str, String)> {
    object
        .as_object()
        .into_iter()
        .flatten()
        .filter_map(|(key, value)| match value {
            Value::Null | Value::Bool(false) => None,
            Value::Array(items) if items.first().is_none_or(Value::is_object) => None,
            Value::String(text) => Some((key.as_str(), text.clone())),
            _ => Some((key.as_str(), value.to_string())),
        })
}

fn section(title: &str, object: &Value) -> String {
    format!(
        "  {title}\n{}",
        table(stated(object).map(|(key, value)| [format!("  {key}"), value]))
    )
}

/// The file as a whole.
pub fn of_file(code: &MachineCode) -> Output {
    let Container {
        targets, unusable, ..
    } = &code.container;
    let mut text = String::new();
    let mut json = json!({});
    if !targets.is_empty() {
        text = format!(
            "  targets: {}\n",
            printable(&Vec::from_iter(targets.iter().cloned()).join(", "))
        );
        json = json!({"targets": targets, "unusable_bundles": unusable});
    }
    if *unusable > 0 {
        text += &format!("  bundles with code only for other GPUs: {unusable}\n");
    }

    let mut objects = Vec::new();
    for loaded in &code.objects {
        let about = of_object(&loaded.object);
        text += &about.text;
        objects.push(about.json);
    }
    if let Some(first) = code.objects.first() {
        json["gpu"] = first.object.target.to_string().into();
    }
    json["code_objects"] = objects.into();
    Output { text, json }
}

/// One code object, with the kernels that run by themselves.
fn of_object(object: &CodeObject) -> Output {
    let mut about = json!({
        "target": object.target.to_string(),
        "version": object.version,
        "image_bytes": object.image.size(),
        "metadata": object.metadata,
    });
    let metadata = about["metadata"].take();
    let mut text = section("code object", &about) + &section("metadata", &metadata);

    if !object.variables.is_empty() {
        let rows = object.variables.iter().map(|variable| {
            let name = names::demangled(&variable.name).unwrap_or_else(|| variable.name.clone());
            [
                format!("  {name}"),
                counted(variable.size, "byte"),
                format!("at offset {:#x}", variable.offset),
            ]
        });
        text += &format!("  variables\n{}", table(rows));
    }
    about["variables"] = json!(object.variables);

    let mut automatic = Vec::new();
    for (position, kernel) in object.metadata.kernels.iter().enumerate() {
        if kernel.kind != KernelKind::Normal {
            let kernel = of_kernel(object, position);
            text += &format!("\nkernel run on loading or unloading\n{}", kernel.text);
            automatic.push(kernel.json);
        }
    }

    about["metadata"] = metadata;
    about["init_and_fini"] = automatic.into();
    Output { text, json: about }
}

/// The kernel at `position` in the metadata.
pub fn of_kernel(object: &CodeObject, position: usize) -> Output {
    let metadata = json!(object.metadata.kernels[position]);
    let arguments = metadata["args"].as_array().into_iter().flatten();
    let descriptor = descriptor_json(object, position);

    let mut text = section("metadata", &metadata);
    text += &format!("  argument block\n{}", table(arguments.map(argument_row)));
    text += &section("descriptor", &descriptor);
    Output {
        text,
        json: json!({"metadata": metadata, "descriptor": descriptor}),
    }
}

/// An argument's offset, size and kind, which its metadata states first, and then the rest in one column.
fn argument_row(argument: &Value) -> [String; 4] {
    let mut facts = stated(argument).map(|(key, value)| match key {
        "value_kind" => value,
        _ if argument[key] == true => key.into(),
        _ => format!("{key} {value}"),
    });

    let offset = facts.next().unwrap_or_default();
    let size = facts.next().unwrap_or_default();
    let kind = facts.next().unwrap_or_default();
    let rest: Vec<_> = facts.collect();
    [format!("  {offset}"), size, kind, rest.join(", ")]
}

fn descriptor_json(object: &CodeObject, position: usize) -> Value {
    let (offset, descriptor) = &object.descriptors[position];
    let mut json = json!({
        "offset": offset,
        "kernel_code_entry_byte_offset": descriptor.entry_offset(),
    });
    for &field in Field::ALL
        .iter()
        .filter(|field| field.is_in(object.image.isa))
    {
        json[field.name()] = json!(descriptor.get(field));
    }
    json
}
