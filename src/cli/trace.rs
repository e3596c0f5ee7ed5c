//! `wavejit run --trace`.

use super::number::Number;
use super::outcome::{Failure, Output};
use super::setup::Setup;
use super::terminal::{counted, table};
use crate::Location;
use crate::json::{error_json, location_json, merged, without_nulls};
use annotate_snippets::Renderer;
use serde_json::{Value, json};
use std::collections::HashMap;
use wavejit_ir::{Cell, Kernel, Loc};
use wavejit_runtime::{TraceStep, WorkItem};

/// Later steps are only counted.
const MAX_STEPS: usize = 100_000;

/// The steps so far, as rows of a table and as JSON.
struct Log<'a> {
    kernel: &'a Kernel,
    /// A loop comes to the same few places many times.
    locations: HashMap<Loc, Location>,
    rows: Vec<[String; 5]>,
    steps: Vec<Value>,
    omitted: u64,
}

impl<'a> Log<'a> {
    fn new(kernel: &'a Kernel) -> Self {
        Self {
            kernel,
            locations: HashMap::new(),
            rows: Vec::new(),
            steps: Vec::new(),
            omitted: 0,
        }
    }

    fn add(&mut self, step: TraceStep<'_>) {
        if self.kernel.place(step.loc).operation == wavejit_ir::calls::RECORD {
            return;
        }
        if self.steps.len() == MAX_STEPS {
            self.omitted += 1;
            return;
        }

        let kernel = self.kernel;
        let location = self
            .locations
            .entry(step.loc)
            .or_insert_with(|| Location::new(&kernel.source, kernel.place(step.loc).clone()));

        // One machine instruction is several operations.
        let name = match location.operation() {
            Some(instruction) if location.instruction_offset().is_some() => {
                format!("{instruction}: {}", step.operation)
            }
            name => name.unwrap_or(step.operation).into(),
        };

        let type_name = step.value.map(|(ty, _)| ty.name());
        let (text, json) = match step.value {
            None => (String::new(), Value::Null),
            Some((ty, bits)) => match Cell::holding(ty) {
                Some(cell) => {
                    let number = Number { cell, bits };
                    (number.to_string(), number.json())
                }
                None => ((bits != 0).to_string(), Value::Bool(bits != 0)),
            },
        };

        self.steps.push(without_nulls(json!({
            "location": location_json(location),
            "operation": name,
            "type": type_name,
            "value": json,
            "memory": step.target,
        })));
        self.rows.push([
            location.to_string(),
            name,
            type_name.unwrap_or_default().into(),
            text,
            step.target.unwrap_or_default(),
        ]);
    }

    fn into_output(self) -> Output {
        let mut text = table(self.rows);
        if self.omitted > 0 {
            text += &format!("  and {}\n", counted(self.omitted, "later step"));
        }
        let json = json!({"trace": self.steps, "trace_omitted": self.omitted});
        Output { text, json }
    }
}

/// Runs the launch. If it faults, the steps up to there are shown all the same.
pub fn run(setup: &Setup<'_>, id: [u32; 3]) -> Result<Output, Failure> {
    let mut launch = setup.watched();
    let valid = launch.validate()?;
    let geometry = valid.dispatch().geometry;
    let Some(item) = WorkItem::find(&geometry, id) else {
        let (grid, offset) = (geometry.grid, geometry.offset);
        let why =
            format!("there is no work-item {id:?} to trace in a grid of {grid:?} from {offset:?}");
        return Err(setup.kernel.refusal(why).into());
    };

    let mut log = Log::new(setup.kernel.ir());
    let executable = &setup.kernel.executable;
    let result = executable.trace(&valid, item, &mut launch.control()?, &mut |step| {
        log.add(step)
    });
    let mut output = log.into_output();

    let Err(failure) = result else {
        return Ok(output);
    };
    let error = launch.failed(failure);
    if error.fault().is_none() {
        return Err(error.into());
    }
    output.json = merged(error_json(&error), output.json);
    let reports = vec![error.render_with(&Renderer::styled())];
    Err(Failure::Reported {
        reports,
        output: output.into(),
        findings: Vec::new(),
    })
}
