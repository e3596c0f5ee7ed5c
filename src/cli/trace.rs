//! `wavejit run --trace`.

use super::number::Number;
use super::outcome::{Failure, Output, error_json, location_json, merged, without_nulls};
use super::setup::Setup;
use super::terminal::{counted, table};
use crate::Location;
use annotate_snippets::Renderer;
use serde_json::{Value, json};
use std::collections::HashMap;
use wavejit_ir::Cell;
use wavejit_runtime::{TraceStep, WorkItem};

/// Later steps are only counted.
const MAX_STEPS: usize = 100_000;

/// Runs the launch. If it faults, the steps up to there are shown all the same.
pub fn run(setup: &Setup<'_>, id: [u32; 3]) -> Result<Output, Failure> {
    let (kernel, mut launch) = (setup.kernel.ir(), setup.watched());
    let valid = launch.validate()?;
    let geometry = valid.dispatch().geometry;
    let item = WorkItem::find(&geometry, id).ok_or_else(|| {
        let (grid, offset) = (geometry.grid, geometry.offset);
        setup.kernel.refusal(format!(
            "there is no work-item {id:?} to trace in a grid of {grid:?} from {offset:?}"
        ))
    })?;
    let (mut rows, mut steps, mut omitted, mut locations) =
        (Vec::new(), Vec::new(), 0u64, HashMap::new());
    let mut keep = |TraceStep {
                        loc,
                        operation,
                        value,
                        target,
                    }: TraceStep<'_>| {
        if steps.len() == MAX_STEPS {
            return omitted += 1;
        }
        let location = locations
            .entry(loc)
            .or_insert_with(|| Location::new(&kernel.source, kernel.place(loc).clone()));
        let shown = value.map(|(ty, bits)| match Cell::holding(ty) {
            Some(cell) => (
                Number { cell, bits }.to_string(),
                Number { cell, bits }.json(),
            ),
            None => ((bits != 0).to_string(), Value::Bool(bits != 0)),
        });
        let (text, json) = shown.unwrap_or_default();
        // One machine instruction is several operations.
        let name = match location.operation() {
            Some(instruction) if location.instruction_offset().is_some() => {
                format!("{instruction}: {operation}")
            }
            name => name.unwrap_or(operation).into(),
        };
        let ty = value.map(|(ty, _)| ty.name());
        steps.push(without_nulls(json!({
            "location": location_json(location), "operation": name, "type": ty, "value": json, "memory": target,
        })));
        rows.push([
            location.to_string(),
            name,
            ty.unwrap_or_default().into(),
            text,
            target.unwrap_or_default(),
        ]);
    };
    let result = setup
        .kernel
        .executable
        .trace(&valid, item, &mut launch.control, &mut keep);
    let mut text = table(rows);
    if omitted > 0 {
        text += &format!("  and {}\n", counted(omitted, "later step"));
    }
    let json = json!({"trace": steps, "trace_omitted": omitted});
    match result.map_err(|failure| launch.failed(failure)) {
        Ok(()) => Ok(Output { text, json }),
        Err(error) if error.fault().is_some() => Err(Failure::Reported {
            reports: vec![error.render_with(&Renderer::styled())],
            output: Output {
                text,
                json: merged(error_json(&error), json),
            },
        }),
        Err(error) => Err(error.into()),
    }
}
