//! Errors, faults and findings as JSON, in the form that the command line prints.

use crate::error::printable;
use crate::{Error, Fault, Finding, Frame, Location};
use serde_json::{Value, json};

impl Error {
    /// One line of JSON, as the command line prints it: `{"fault": ...}` or `{"error": ...}`.
    pub fn to_json(&self) -> String {
        error_json(self).to_string()
    }
}

impl Finding {
    /// One line of JSON: the object that `wavejit check --json` lists.
    pub fn to_json(&self) -> String {
        finding_json(self).to_string()
    }
}

pub fn finding_json(finding: &Finding) -> Value {
    let side = |side: &Fault, message: &String| fault_json(side, message.clone());
    let earlier = |earlier: &Fault| match &earlier.report {
        report if report.detail.is_empty() => side(earlier, &report.title),
        report => side(earlier, &report.detail),
    };
    let more = without_nulls(json!({
        "count": finding.count(),
        "packet": finding.packet(),
        "earlier": finding.earlier().map(earlier),
        "used": finding.used().map(|used| side(used, &used.report.title)),
    }));
    merged(fault_json(finding.fault(), finding.to_string()), more)
}

/// `{"fault": ...}` or `{"error": ...}`.
pub fn error_json(error: &Error) -> Value {
    let message = printable(&error.to_string());
    let packet = without_nulls(json!({"packet": error.packet()}));
    if let Some(fault) = error.fault() {
        return json!({"fault": merged(fault_json(fault, message), packet)});
    }

    let refusal = without_nulls(json!({
        "kind": error.kind().to_string(),
        "message": message,
        "location": error.location().map(location_json),
    }));
    json!({"error": merged(refusal, packet)})
}

pub fn fault_json(fault: &Fault, message: String) -> Value {
    without_nulls(json!({
        "kind": fault.kind().to_string(),
        "message": message,
        "kernel": fault.kernel(),
        "workgroup": fault.workgroup(),
        "work_item": fault.work_item(),
        "wave": fault.wave(),
        "lane": fault.lane(),
        "location": fault.location().map(location_json),
        "address": fault.address(),
        "size": fault.size(),
        "buffer": fault.buffer(),
        "argument": fault.argument(),
        "offset": fault.offset(),
    }))
}

pub fn location_json(location: &Location) -> Value {
    let stack = |frames: &[Frame]| {
        (!frames.is_empty()).then(|| Value::from_iter(frames.iter().map(frame_json)))
    };
    without_nulls(json!({
        "file": location.file(),
        "line": location.line(),
        "column": location.column(),
        "operation": location.operation(),
        "instruction_offset": location.instruction_offset(),
        "origin": location.origin().map(|(file, line)| json!({"file": file, "line": line})),
        "stack": stack(location.stack()),
        "other_stack": stack(location.other_stack()),
    }))
}

fn frame_json(frame: &Frame) -> Value {
    without_nulls(json!({
        "function": frame.function(),
        "file": frame.file(),
        "line": frame.line(),
        "instruction_offset": frame.instruction_offset(),
        "approximate": frame.is_approximate().then_some(true),
        "cut": frame.is_cut().then_some(true),
    }))
}

pub fn without_nulls(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    object
}

/// The fields of two JSON objects in one.
pub fn merged(mut object: Value, more: Value) -> Value {
    if let (Some(fields), Value::Object(more)) = (object.as_object_mut(), more) {
        fields.extend(more);
    }
    object
}
