//! What a kernel takes and what it needs, for hosts that pack its arguments or choose its launches.

use crate::{Kernel, names};
use wavejit_ir::{Cell, Param, ParamKind, Sharing};
use wavejit_runtime::array_bytes;

/// One explicit parameter of a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Parameter<'a> {
    /// Its name, if the file has one.
    pub name: Option<&'a str>,
    /// Where it lies in the [argument block](crate::Args::packed).
    pub offset: usize,
    /// Its bytes there.
    pub size: usize,
    /// Whether it takes the address of a buffer.
    pub is_pointer: bool,
    /// The type of the number, or of the buffer's elements, as SFIR spells it: `f32`, say. SFIR and
    /// OpenCL state these; HIP and Triton do not.
    pub element_type: Option<&'static str>,
}

/// What a kernel uses, and the workgroups that it allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Resources {
    /// Group memory of a workgroup, without what a launch adds.
    pub group_bytes: u32,
    /// Private memory of a work-item.
    pub private_bytes: u32,
    /// Vector registers of a work-item on a GPU; 0 for SFIR.
    pub vector_registers: u32,
    /// Scalar registers of a wave on a GPU; 0 for SFIR.
    pub scalar_registers: u32,
    /// The lanes in a wave, if it has its own number.
    pub wave_size: Option<u32>,
    /// The most work-items in a workgroup.
    pub max_workgroup_items: u32,
    /// The only workgroup size that it allows, if there is one.
    pub required_workgroup: Option<[u32; 3]>,
    /// Whether the workgroup size must divide the grid.
    pub whole_workgroups: bool,
}

impl Kernel {
    /// Its name in C++, with its parameters, if its [name](Kernel::name) is mangled.
    pub fn demangled_name(&self) -> Option<String> {
        names::demangled(self.name())
    }

    /// Its explicit parameters, in order.
    pub fn parameters(&self) -> impl ExactSizeIterator<Item = Parameter<'_>> {
        self.ir().signature.params.iter().map(|param| Parameter {
            name: Some(param.name.as_str()).filter(|name| !name.is_empty()),
            offset: param.offset as usize,
            size: param.size as usize,
            is_pointer: matches!(param.kind, ParamKind::Buffer(_)),
            element_type: self.element_type(param).map(Cell::name),
        })
    }

    fn element_type(&self, param: &Param) -> Option<Cell> {
        match param.kind {
            ParamKind::Scalar(cell) | ParamKind::Buffer(Some(cell)) => Some(cell),
            ParamKind::Bytes(cell) => cell,
            // A launch takes any buffer for machine code, so its signature leaves the type out.
            ParamKind::Buffer(None) => {
                let mut arguments = self.metadata()?.args.iter();
                arguments
                    .find(|it| it.offset == param.offset)?
                    .pointee_type()
            }
            ParamKind::GroupOffset { .. } => None,
        }
    }

    /// What it uses. For machine code these are the compiler's figures.
    pub fn resources(&self) -> Resources {
        let signature = &self.ir().signature;
        let limit = wavejit_ir::limits::MAX_WORKGROUP_ITEMS;
        let mut resources = Resources {
            group_bytes: array_bytes(self.ir(), Sharing::Group, 0) as u32,
            private_bytes: array_bytes(self.ir(), Sharing::Private, 0) as u32,
            vector_registers: 0,
            scalar_registers: 0,
            wave_size: signature.wave_size,
            max_workgroup_items: signature.max_workgroup_items.unwrap_or(limit).min(limit),
            required_workgroup: signature.required_workgroup,
            whole_workgroups: signature.whole_workgroups,
        };

        if let Some(metadata) = self.metadata() {
            resources.group_bytes = metadata.group_segment_fixed_size;
            resources.private_bytes = metadata.private_segment_fixed_size;
            resources.vector_registers = metadata.vgpr_count;
            resources.scalar_registers = metadata.sgpr_count;
        }
        resources
    }
}
