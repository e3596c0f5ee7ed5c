//! What `inspect` shows of a code object: all of its metadata, and each kernel's descriptor.

use super::outcome::Output;
use super::terminal::{counted, table};
use crate::code_object::MachineCode;
use crate::error::printable;
use crate::names;
use serde_json::{Map, Value, json};
use wavejit_frontends::amdgpu::{CodeObject, Container, Field, KernelKind};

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
    let (mut text, mut json) = (String::new(), json!({}));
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
    let objects = code.objects.iter().map(|loaded| of_object(&loaded.object));
    let (texts, objects): (String, Vec<_>) = objects.map(|about| (about.text, about.json)).unzip();
    json["code_objects"] = objects.into();
    Output {
        text: text + &texts,
        json,
    }
}

/// One code object, with the kernels that run by themselves.
fn of_object(object: &CodeObject) -> Output {
    let kernels = object.metadata.kernels.iter().enumerate();
    let automatic: Vec<_> = kernels
        .filter(|(_, kernel)| kernel.kind != KernelKind::Normal)
        .collect();
    let mut about = json!({
        "target": object.target,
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
    let mut described = Vec::new();
    for (position, _) in automatic {
        let kernel = of_kernel(object, position);
        text += &format!("\nkernel run on loading or unloading\n{}", kernel.text);
        described.push(kernel.json);
    }
    (about["metadata"], about["init_and_fini"]) = (metadata, described.into());
    Output { text, json: about }
}

/// The kernel at `position` in the metadata.
pub fn of_kernel(object: &CodeObject, position: usize) -> Output {
    let metadata = json!(object.metadata.kernels[position]);
    let arguments = metadata["args"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|argument| {
            let mut facts = stated(argument).map(|(key, value)| match key {
                "value_kind" => value,
                _ if argument[key] == true => key.into(),
                _ => format!("{key} {value}"),
            });
            let [offset, size, kind] = [(); 3].map(|()| facts.next().unwrap_or_default());
            [
                format!("  {offset}"),
                size,
                kind,
                facts.collect::<Vec<_>>().join(", "),
            ]
        });
    let (offset, descriptor) = &object.descriptors[position];
    let place = [
        ("offset", json!(offset)),
        (
            "kernel_code_entry_byte_offset",
            json!(descriptor.entry_offset()),
        ),
    ];
    let fields = Field::ALL
        .iter()
        .map(|&field| (field.name(), json!(descriptor.get(field))));
    let descriptor: Map<_, _> = place
        .into_iter()
        .chain(fields)
        .map(|(key, value)| (key.into(), value))
        .collect();
    let descriptor = Value::from(descriptor);
    let text = section("metadata", &metadata)
        + &format!("  argument block\n{}", table(arguments))
        + &section("descriptor", &descriptor);
    Output {
        text,
        json: json!({"metadata": metadata, "descriptor": descriptor}),
    }
}
