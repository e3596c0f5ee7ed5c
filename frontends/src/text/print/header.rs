//! Prints everything before a kernel's first statement, and picks the names that it declares.

use crate::text::VERSION;
use crate::text::declaration::natural_offset;
use crate::text::lexer::{is_name, quote};
use crate::text::words::{HIDDEN, SHARINGS, Verb, word_for};
use rustc_hash::FxHashSet;
use wavejit_ir::limits::MAX_WORKGROUP_ITEMS;
use wavejit_ir::{Array, Cell, Extent, Hidden, HiddenKind, Image, Kernel, Param, ParamKind};

/// Names for the parameters and arrays that are valid, distinct, and unlike the printer's variables.
pub struct Names {
    pub params: Vec<String>,
    pub arrays: Vec<String>,
}

impl Names {
    pub fn of(kernel: &Kernel) -> Self {
        let mut taken = FxHashSet::default();
        let mut pick = |wanted: &str, stem: &str, position: usize| {
            let is_variable = wanted
                .strip_prefix('v')
                .is_some_and(|number| number.parse::<u32>().is_ok());
            // A parameter would hide a query of the same name that has no operands.
            let is_query = matches!(Verb::find(wanted), Some((_, Verb::Query(_))));
            let usable = is_name(wanted) && !is_variable && !is_query && !taken.contains(wanted);
            let mut name = if usable {
                wanted.to_owned()
            } else {
                format!("{stem}{position}")
            };
            while !taken.insert(name.clone()) {
                name.push('_');
            }
            name
        };
        let params = kernel
            .signature
            .params
            .iter()
            .enumerate()
            .map(|(n, param)| pick(&param.name, "arg", n))
            .collect();
        let arrays = kernel
            .arrays
            .iter()
            .enumerate()
            .map(|(n, array)| pick(&array.name, "array", n))
            .collect();
        Self { params, arrays }
    }
}

/// The element type that an array is declared with: its own, if its size is a whole number of those.
pub fn element(array: &Array) -> Cell {
    if array.bytes.is_multiple_of(array.element.size()) {
        array.element
    } else {
        Cell::U8
    }
}

pub fn header(kernel: &Kernel, names: &Names) -> String {
    let signature = &kernel.signature;
    let mut end = 0;
    let params = signature
        .params
        .iter()
        .zip(&names.params)
        .map(|(param, name)| parameter(param, name, &mut end));
    let params = params.collect::<Vec<_>>().join(", ");
    let requirements = [
        signature
            .required_workgroup
            .map(|[x, y, z]| format!("workgroup_size {x}, {y}, {z}")),
        signature
            .max_workgroup_items
            .map(|items| format!("max_workgroup_items {}", items.min(MAX_WORKGROUP_ITEMS))),
        signature
            .whole_workgroups
            .then(|| "whole_workgroups".into()),
        signature.wave_size.map(|size| format!("wave_size {size}")),
        (signature.kernarg_bytes != end)
            .then(|| format!("kernarg_bytes {}", signature.kernarg_bytes)),
        kernel.whole_waves.then(|| "unstable_whole_waves".into()),
        signature
            .short_addresses
            .then(|| "unstable_short_addresses".into()),
    ];
    let lines = (requirements
        .into_iter()
        .flatten()
        .map(|requirement| format!("require {requirement}")))
    .chain(signature.hidden.iter().map(hidden))
    .chain(signature.image.iter().flat_map(image))
    .chain(
        kernel
            .arrays
            .iter()
            .zip(&names.arrays)
            .map(|(declared, name)| array(declared, name)),
    );
    let name = if is_name(&kernel.name) {
        kernel.name.clone()
    } else {
        quote(&kernel.name)
    };
    lines.fold(
        format!("sfir {VERSION}\nkernel {name}({params}) {{\n"),
        |text, line| text + "  " + &line + "\n",
    )
}

/// `end` is where the parameters so far end in the argument block.
fn parameter(
    &Param {
        offset, size, kind, ..
    }: &Param,
    name: &str,
    end: &mut u32,
) -> String {
    let ty = match kind {
        ParamKind::Buffer(Some(cell)) => format!("*{cell}"),
        ParamKind::Scalar(cell) => cell.to_string(),
        ParamKind::Buffer(None) => "unstable_buffer".into(),
        ParamKind::Bytes(None) => format!("unstable_bytes {size}"),
        ParamKind::Bytes(Some(cell)) => format!("unstable_bytes {size} as {cell}"),
        ParamKind::GroupOffset { align } => format!("unstable_group_offset {}", align.max(1)),
    };
    let at = if offset == natural_offset(*end, size) {
        String::new()
    } else {
        format!(" unstable_at {offset}")
    };
    *end = (offset + size).max(*end);
    format!("{name}: {ty}{at}")
}

fn hidden(&Hidden { offset, size, kind }: &Hidden) -> String {
    use HiddenKind::*;
    let (kind, number, comment) = match kind {
        FullGroups(d) | WorkgroupSize(d) | Remainder(d) | GlobalOffset(d) => {
            (kind, Some(d.into()), None)
        }
        Dimensions | GroupBytes | PrintfBuffer => (kind, None, None),
        Constant(bits) => (kind, Some(bits), None),
        Missing(service) => (Constant(0), Some(0), Some(format!(" // {service}"))),
    };
    let word = word_for(
        HIDDEN.map(|(word, (make, _))| (word, make(number.unwrap_or(0)))),
        kind,
    );
    let number = number.map_or(String::new(), |number| format!(" {number}"));
    format!(
        "unstable_hidden {word}{number} at {offset}, {size}{}",
        comment.unwrap_or_default()
    )
}

fn image(
    Image {
        address,
        size,
        read_only,
        pieces,
    }: &Image,
) -> impl Iterator<Item = String> {
    let data = pieces.iter().map(|(offset, bytes)| {
        let digits: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
        format!("unstable_data {offset}, 0x{digits}")
    });
    std::iter::once(format!("unstable_image {address:#x}, {size}, {read_only}")).chain(data)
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
