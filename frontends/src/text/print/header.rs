//! Prints everything before a kernel's first statement, and picks the names that it declares.

use crate::text::VERSION;
use crate::text::declaration::natural_offset;
use crate::text::lexer::{is_name, quote};
use crate::text::words::{HIDDEN, SHARINGS, Verb, word_for};
use rustc_hash::FxHashSet;
use wavejit_ir::limits::MAX_WORKGROUP_ITEMS;
use wavejit_ir::{Array, Cell, Extent, Hidden, HiddenKind, Image, Kernel, Param, ParamKind};

/// Names for the parameters and arrays that are valid, distinct, and unlike the printer's
/// variables.
pub struct Names {
    pub params: Vec<String>,
    pub arrays: Vec<String>,
}

impl Names {
    pub fn of(kernel: &Kernel) -> Self {
        let mut taken = FxHashSet::default();
        let mut names = Self {
            params: Vec::new(),
            arrays: Vec::new(),
        };
        for (position, param) in kernel.signature.params.iter().enumerate() {
            names
                .params
                .push(pick(&param.name, format!("arg{position}"), &mut taken));
        }
        for (position, array) in kernel.arrays.iter().enumerate() {
            names
                .arrays
                .push(pick(&array.name, format!("array{position}"), &mut taken));
        }
        names
    }
}

/// Takes the name `wanted` if it can be used, and else one made from `fallback`.
fn pick(wanted: &str, fallback: String, taken: &mut FxHashSet<String>) -> String {
    let is_variable = wanted
        .strip_prefix('v')
        .is_some_and(|number| number.parse::<u32>().is_ok());
    // A parameter would hide a query of the same name that has no operands.
    let is_query = matches!(Verb::find(wanted), Some((_, Verb::Query(_))));
    let is_usable = is_name(wanted) && !is_variable && !is_query && !taken.contains(wanted);

    let mut name = if is_usable {
        wanted.to_owned()
    } else {
        fallback
    };
    while !taken.insert(name.clone()) {
        name.push('_');
    }
    name
}

/// The element type that an array is declared with: its own, if its size is a whole number of
/// those.
pub fn element(array: &Array) -> Cell {
    if array.bytes.is_multiple_of(array.element.size()) {
        array.element
    } else {
        Cell::U8
    }
}

pub fn header(kernel: &Kernel, names: &Names) -> String {
    let signature = &kernel.signature;
    let name = if is_name(&kernel.name) {
        kernel.name.clone()
    } else {
        quote(&kernel.name)
    };

    let mut params = Vec::new();
    let mut params_end = 0;
    for (param, name) in signature.params.iter().zip(&names.params) {
        params.push(parameter(param, name, params_end));
        params_end = params_end.max(param.offset + param.size);
    }

    let mut declarations = requirements(kernel, params_end);
    declarations.extend(signature.hidden.iter().map(hidden));
    if let Some(carried) = &signature.image {
        declarations.extend(image(carried));
    }
    for (declared, name) in kernel.arrays.iter().zip(&names.arrays) {
        declarations.push(array(declared, name));
    }

    let mut text = format!("sfir {VERSION}\nkernel {name}({}) {{\n", params.join(", "));
    for declaration in declarations {
        text += &format!("  {declaration}\n");
    }
    text
}

/// The `require` lines. `params_end` is the size that the parameters alone give the argument block.
fn requirements(kernel: &Kernel, params_end: u32) -> Vec<String> {
    let signature = &kernel.signature;
    let mut lines = Vec::new();
    if let Some([x, y, z]) = signature.required_workgroup {
        lines.push(format!("require workgroup_size {x}, {y}, {z}"));
    }
    if let Some(items) = signature.max_workgroup_items {
        let items = items.min(MAX_WORKGROUP_ITEMS);
        lines.push(format!("require max_workgroup_items {items}"));
    }
    if signature.whole_workgroups {
        lines.push("require whole_workgroups".into());
    }
    if let Some(size) = signature.wave_size {
        lines.push(format!("require wave_size {size}"));
    }
    if signature.kernarg_bytes != params_end {
        lines.push(format!("require kernarg_bytes {}", signature.kernarg_bytes));
    }
    if kernel.whole_waves {
        lines.push("require unstable_whole_waves".into());
    }
    if signature.short_addresses {
        lines.push("require unstable_short_addresses".into());
    }
    if signature.unmarked_atomic_stores {
        lines.push("require unstable_unmarked_stores".into());
    }
    lines
}

/// `end` is where the parameters before it end in the argument block.
fn parameter(param: &Param, name: &str, end: u32) -> String {
    let &Param {
        offset, size, kind, ..
    } = param;
    let ty = match kind {
        ParamKind::Buffer(Some(cell)) => format!("*{cell}"),
        ParamKind::Scalar(cell) => cell.to_string(),
        ParamKind::Buffer(None) => "unstable_buffer".into(),
        ParamKind::Bytes(None) => format!("unstable_bytes {size}"),
        ParamKind::Bytes(Some(cell)) => format!("unstable_bytes {size} as {cell}"),
        ParamKind::GroupOffset { align } => format!("unstable_group_offset {}", align.max(1)),
    };

    if offset == natural_offset(end, size) {
        format!("{name}: {ty}")
    } else {
        format!("{name}: {ty} unstable_at {offset}")
    }
}

fn hidden(&Hidden { offset, size, kind }: &Hidden) -> String {
    use HiddenKind::*;
    let number = match kind {
        FullGroups(d) | WorkgroupSize(d) | Remainder(d) | GlobalOffset(d) => Some(d.into()),
        Dimensions | GroupBytes | PrintfBuffer => None,
        Constant(bits) => Some(bits),
        // Text has no word for a missing service, which is null.
        Missing(service) => {
            let null = Hidden {
                offset,
                size,
                kind: Constant(0),
            };
            return format!("{} // {service}", hidden(&null));
        }
    };

    let kinds = HIDDEN.map(|(word, form)| (word, (form.make)(number.unwrap_or(0))));
    let word = word_for(kinds, kind);
    match number {
        Some(number) => format!("unstable_hidden {word} {number} at {offset}, {size}"),
        None => format!("unstable_hidden {word} at {offset}, {size}"),
    }
}

fn image(image: &Image) -> Vec<String> {
    let mut lines = vec![format!(
        "unstable_image {:#x}, {}, {}",
        image.address, image.size, image.read_only
    )];
    for (offset, bytes) in &image.pieces {
        let digits: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
        lines.push(format!("unstable_data {offset}, 0x{digits}"));
    }
    lines
}

fn array(array: &Array, name: &str) -> String {
    let element = element(array);
    let length = match (array.bytes / element.size(), array.extent) {
        (length, Extent::Fixed) => length.to_string(),
        (0, Extent::Plus) => "dynamic".into(),
        (length, Extent::Plus) => format!("{length} + dynamic"),
        (length, Extent::AtLeast) => format!("max {length}, dynamic"),
    };
    format!(
        "{} {name}: {element}[{length}]",
        word_for(SHARINGS, array.sharing)
    )
}
