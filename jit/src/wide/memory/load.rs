//! Loads. Every lane loads, active or not, as its check allows.

use super::{LANES_IN_QUAD, are_adjacent};
use crate::context::CACHE_LINE;
use crate::plan::{LaneAccess, Pattern, Prefetch, Slot, lane_bytes};
use crate::wide::code::{Address, Class, Lasts, Operand, QUAD, Stored, Value};
use crate::wide::forms::{self, Form};
use crate::wide::ops::Parts;
use crate::wide::translate::Translator;
use crate::wide::unit::field_of;
use iced_x86::Register;
use smallvec::{SmallVec, smallvec};
use std::ops::Range;
use wavejit_ir::Cell;

/// It pays to load the bytes between the elements too, if that takes no more vectors than this.
const MAX_COVERING_VECTORS: u32 = 5;

/// How many waves ahead a load prefetches.
const PREFETCH_WAVES: u32 = 4;

/// Where some lanes' elements are.
#[derive(Clone, Copy)]
enum Element {
    At(Address),
    /// At `start` plus the `u32` at `index` times `scale`.
    Indexed {
        start: Address,
        index: Address,
        scale: u32,
    },
}

/// The instruction that widens packed cells to dwords.
fn widening(cell: Cell) -> Form {
    match cell {
        Cell::I8 => forms::I8_TO_32,
        Cell::U8 => forms::U8_TO_32,
        Cell::I16 => forms::I16_TO_32,
        _ => forms::U16_TO_32,
    }
}

impl Translator<'_> {
    /// Loads one strip of one cell for each of `dsts`.
    pub fn load(&mut self, from: &LaneAccess, dsts: &[Slot], strip: u32) {
        if strip == 0 {
            self.prefetch(from, dsts.len() as u32 * from.cell.size());
        }

        let mut loaded: SmallVec<[Parts; 2]> = smallvec![Parts::new(); dsts.len()];
        for lanes in self.lanes_by_vector(strip, lane_bytes(from.cell.value_type())) {
            let cells = self.load_vectors(from, dsts.len() as u32, lanes);
            for (parts, vector) in loaded.iter_mut().zip(cells) {
                parts.push(vector);
            }
        }
        for (&dst, parts) in dsts.iter().zip(loaded) {
            self.write(dst, strip, parts);
        }
    }

    /// Asks for the lines that a later wave will touch, with `size` bytes for each lane.
    pub(super) fn prefetch(&mut self, access: &LaneAccess, size: u32) {
        let run_bytes = self.run_lanes(access) * size;
        let lines = (0..run_bytes).step_by(CACHE_LINE as usize);
        match access.prefetch {
            None => {}
            Some(Prefetch::Following) => {
                let start = self.run_address(access, 0);
                let ahead = start.plus(PREFETCH_WAVES * run_bytes.max(CACHE_LINE));
                for line in lines {
                    self.code()
                        .push(forms::PREFETCH, &[Operand::Memory(ahead.plus(line))]);
                }
            }
            Some(Prefetch::Ahead(distance)) => {
                let distance = Operand::Memory(self.scalars.input(distance).into());
                for run in 0..access.pointer.runs.len() {
                    let start = self.run_address(access, run);
                    for line in lines.clone() {
                        let code = self.code();
                        code.push(
                            forms::LOAD_GENERAL_8,
                            &[Operand::General(Register::RAX), distance],
                        );
                        code.push(forms::PREFETCH, &[Operand::Indexed(start.plus(line), 1)]);
                    }
                }
            }
        }
    }

    /// For each of `cells` adjacent cells, the vector of these lanes.
    pub(super) fn load_vectors(
        &mut self,
        from: &LaneAccess,
        cells: u32,
        lanes: Range<u32>,
    ) -> Parts {
        let size = from.cell.size();
        match from.pattern {
            Pattern::Broadcast => {
                let runs = from.pointer.runs.len();
                smallvec![self.by_run(lanes, runs, |this, run| {
                    let address = this.run_address(from, run);
                    this.fetch(from, address, Some(size))
                })]
            }
            Pattern::Indexed {
                indices,
                table,
                scale,
            } => {
                let start = self.run_address(from, 0);
                let table = match table {
                    Some(table) => self.scalars.pointer(table),
                    None => field_of(self.plan.slot(indices).home)
                        .expect("a gather's indices are in memory")
                        .into(),
                };
                let element = |lane| Element::Indexed {
                    start,
                    index: table.plus(self.real_lane(lane) * 4),
                    scale,
                };
                let elements: Vec<_> = lanes.map(element).collect();
                smallvec![self.load_elements(from.cell, &elements)]
            }
            Pattern::Strided(stride) => self.load_strided(from, cells, stride, lanes),
        }
    }

    /// A vector that is in the kernel's memory. Its user may read it there.
    fn fetch(&mut self, from: &LaneAccess, address: Address, broadcast: Option<u32>) -> Value {
        let stored = Stored {
            address,
            broadcast,
            lasts: Lasts::UntilSettled(from.pointer.space()),
        };
        self.code().fetch(Class::Vector, stored)
    }

    fn load_strided(
        &mut self,
        from: &LaneAccess,
        cells: u32,
        stride: u32,
        lanes: Range<u32>,
    ) -> Parts {
        let (size, bytes) = (from.cell.size(), self.ops.code.bytes);
        let addresses = self.addresses(from, lanes.clone());
        let is_one_run = self.by_runs(from, lanes.clone())[..] == [lanes.clone()];

        if is_one_run && stride == size {
            if size >= 4 {
                return smallvec![self.fetch(from, addresses[0], None)];
            }
            let source = Operand::Memory(addresses[0]);
            return smallvec![self.code().define(
                widening(from.cell),
                Class::Vector,
                bytes,
                &[source]
            )];
        }

        let span = stride * (lanes.len() as u32 - 1) + cells * size;
        let is_dense =
            size >= 4 && stride.is_multiple_of(4) && span <= MAX_COVERING_VECTORS * bytes;
        if is_one_run && is_dense && self.ops.code.is_avx512() {
            return self.pick_from_span(from, cells, stride, addresses[0], span);
        }

        if cells == 2 {
            return self.load_qword_pairs(&addresses);
        }
        let run_span = stride * (self.run_lanes(from) - 1) + size;
        if size < 4 && stride > size && stride <= 4 && run_span >= QUAD {
            return smallvec![self.load_close_cells(from, stride, lanes, run_span)];
        }

        let elements: Vec<_> = addresses.into_iter().map(Element::At).collect();
        smallvec![self.load_elements(from.cell, &elements)]
    }

    /// Loads all the bytes from the first element to the last, and picks the elements from them.
    fn pick_from_span(
        &mut self,
        from: &LaneAccess,
        cells: u32,
        stride: u32,
        start: Address,
        span: u32,
    ) -> Parts {
        let (size, bytes) = (from.cell.size(), self.ops.code.bytes);

        // The last vector ends where the span does, and so overlaps the one before.
        let offset_of = |number: u32| (number * bytes).min(span - bytes);
        let fetch = |number| self.fetch(from, start.plus(offset_of(number)), None);
        let vectors: Vec<_> = (0..span.div_ceil(bytes)).map(fetch).collect();

        let pick_cell = |cell: u32| {
            self.ops.pick(|dword| {
                let byte = dword * 4 / size * stride + cell * size + dword * 4 % size;
                let number = byte / bytes;
                (vectors[number as usize], (byte - offset_of(number)) / 4)
            })
        };
        (0..cells).map(pick_cell).collect()
    }

    /// Loads 16 bytes for each lane, and sorts them into the first qwords and the second.
    fn load_qword_pairs(&mut self, addresses: &[Address]) -> Parts {
        let even_and_odd = [0, 1].map(|parity| {
            let addresses = addresses.iter().skip(parity).step_by(2);
            let elements: Vec<_> = addresses.copied().map(Element::At).collect();
            self.assemble(&elements, QUAD)
        });
        let unpack = |form| self.code().op(form, &even_and_odd);
        [forms::UNPACK_LOW_64, forms::UNPACK_HIGH_64]
            .map(unpack)
            .into()
    }

    /// Narrow cells of which each four lie within 16 bytes. Those are loaded whole, and shuffled.
    fn load_close_cells(
        &mut self,
        from: &LaneAccess,
        stride: u32,
        lanes: Range<u32>,
        run_span: u32,
    ) -> Value {
        /// In a pattern of bytes, this gives a zero.
        const ZERO: u8 = 0x80;
        let (size, run_lanes) = (from.cell.size(), self.run_lanes(from));

        // Near the end of a run, the 16 bytes start before their first cell.
        let mut windows = Vec::new();
        let mut skipped = Vec::new();
        for first in lanes.step_by(LANES_IN_QUAD as usize) {
            let first = self.real_lane(first);
            let offset = first % run_lanes * stride;
            let window = offset.min(run_span - QUAD);
            let start = self.run_address(from, (first / run_lanes) as usize);
            windows.push(Element::At(start.plus(window)));
            skipped.push(offset - window);
        }

        // A signed cell goes to the top of its dword, and is shifted down from there.
        let is_signed = from.cell.value_type().is_signed();
        let pattern = self.code().dwords(|lane| {
            let cell = skipped[(lane / LANES_IN_QUAD) as usize] + lane % LANES_IN_QUAD * stride;
            let sources = [0, 1, 2, 3].map(|byte| {
                if byte < size {
                    (cell + byte) as u8
                } else {
                    ZERO
                }
            });
            let sources = u32::from_le_bytes(sources);
            if is_signed {
                sources.rotate_right(8 * size)
            } else {
                sources
            }
        });

        let loaded = self.assemble(&windows, QUAD);
        let cells = self.code().op(forms::SHUFFLE_BYTES, &[loaded, pattern]);
        if !is_signed {
            return cells;
        }
        self.code()
            .op_with(forms::SAR_BY_32, &[cells], 8 * (4 - size as u8))
    }

    /// Loads the cells of one vector's lanes, and widens them.
    fn load_elements(&mut self, cell: Cell, elements: &[Element]) -> Value {
        let packed = self.assemble(elements, cell.size());
        if cell.size() >= 4 {
            return packed;
        }
        let source = Operand::Use(packed, elements.len() as u32 * cell.size());
        let code = self.code();
        code.define(widening(cell), Class::Vector, code.bytes, &[source])
    }

    /// Elements of `size` bytes, side by side at the start of a vector.
    fn assemble(&mut self, elements: &[Element], size: u32) -> Value {
        let bytes = elements.len() as u32 * size;

        // Two elements that are adjacent are one of twice the size.
        let joins = |pair: &[Element]| match *pair {
            [Element::At(first), Element::At(second)] => are_adjacent(&[first, second], size),
            _ => false,
        };
        if size < 32 && elements.chunks(2).all(joins) {
            let firsts: Vec<_> = elements.iter().copied().step_by(2).collect();
            return self.assemble(&firsts, 2 * size);
        }

        if bytes <= QUAD || elements.len() == 1 {
            return self.insert_each(elements, size);
        }
        let (low, high) = elements.split_at(elements.len() / 2);
        let low = self.assemble(low, size);
        let high = match *high {
            [only] => self.element(only),
            _ => Operand::Use(self.assemble(high, size), bytes / 2),
        };
        self.ops.join_halves(bytes, low, high)
    }

    /// For one element, or several that fit in 16 bytes.
    fn insert_each(&mut self, elements: &[Element], size: u32) -> Value {
        let (load, insert) = match size {
            1 => (None, forms::INSERT_1),
            2 => (None, forms::INSERT_2),
            4 => (Some(forms::LOAD_4), forms::INSERT_4),
            8 => (Some(forms::LOAD_8), forms::INSERT_8),
            16 => (Some(forms::LOAD_16), forms::INSERT_16),
            _ => (Some(forms::LOAD_32), forms::INSERT_32),
        };

        let mut vector = self.code().splat(4, 0);
        for (&element, position) in elements.iter().zip(0..) {
            let source = self.element(element);
            vector = match load.filter(|_| position == 0) {
                Some(load) => self.code().define(load, Class::Vector, size, &[source]),
                None => {
                    let sources = [
                        Operand::Use(vector, QUAD),
                        source,
                        Operand::Immediate(position),
                    ];
                    self.code().define(insert, Class::Vector, QUAD, &sources)
                }
            };
        }
        vector
    }

    /// The operand for an element, which the very next instruction must use.
    fn element(&mut self, element: Element) -> Operand {
        match element {
            Element::At(address) => Operand::Memory(address),
            Element::Indexed {
                start,
                index,
                scale,
            } => {
                let operands = [Operand::General(Register::EAX), Operand::Memory(index)];
                self.code().push(forms::LOAD_GENERAL_4, &operands);
                Operand::Indexed(start, scale)
            }
        }
    }
}
