//! Stores. Runs are stored in order, since those of one access may overlap.

use super::are_adjacent;
use crate::capabilities::are_dense;
use crate::plan::{LaneAccess, Lanes, Pattern, Reg, lane_bytes};
use crate::wide::code::{Address, Class, Operand, QUAD, Step, Value};
use crate::wide::forms;
use crate::wide::ops::Parts;
use crate::wide::translate::Translator;
use smallvec::SmallVec;
use std::ops::Range;

/// Where each element of a vector goes, if anywhere.
type Targets = SmallVec<[Option<Address>; 16]>;

impl Translator<'_> {
    /// Stores one strip of one cell for each of `srcs`.
    pub fn store(&mut self, to: &LaneAccess, srcs: &[Lanes], strip: u32) {
        if strip == 0 {
            self.prefetch(to, srcs.len() as u32 * to.cell.size());
        }
        let ty = to.cell.value_type();
        let size = lane_bytes(ty);
        let cells: SmallVec<[Parts; 2]> = srcs
            .iter()
            .map(|src| self.operand(src, ty, strip))
            .collect();
        let masks = to.mask.map(|mask| {
            let boolean = self.mask(mask, strip);
            self.ops.booleans_for(size, boolean)
        });

        for (part, lanes) in self.lanes_by_vector(strip, size).enumerate() {
            let vectors: Parts = cells.iter().map(|parts| parts[part]).collect();
            let runs = self.by_runs(to, lanes.clone());
            if let Some(stride) = self.stride_if_spreading(to, srcs.len()) {
                for run in runs {
                    self.store_spread(to, stride, &vectors, lanes.start, run);
                }
                continue;
            }
            let Some(masks) = &masks else {
                let stored = lanes.start..runs.last().map_or(lanes.start, |last| last.end);
                self.store_lanes(to, &vectors, lanes, stored);
                continue;
            };

            for run in runs {
                if self.ops.code.is_avx512() && to.pattern == Pattern::Strided(to.cell.size()) {
                    self.store_masked(to, vectors[0], masks[part], lanes.clone(), run);
                } else {
                    // The legaliser leaves such a mask only where no other thread sees the memory.
                    let olds = self.load_vectors(to, vectors.len() as u32, lanes.clone());
                    let blend = |(&new, old)| self.ops.select(size, masks[part], new, old);
                    let blended: Parts = vectors.iter().zip(olds).map(blend).collect();
                    self.store_lanes(to, &blended, lanes.clone(), run);
                }
            }
        }
    }

    /// The stride of a store, if [`Self::store_spread`] is the best way to make it.
    fn stride_if_spreading(&self, to: &LaneAccess, cells: usize) -> Option<u32> {
        let Pattern::Strided(stride) = to.pattern else {
            return None;
        };
        let size = to.cell.size();

        // A wide store has so few elements in a vector that they may as well go one by one.
        let pays = stride != size && (to.mask.is_some() || cells == 1);
        let spreads = self.ops.code.is_avx512() && are_dense(size, stride) && pays;
        spreads.then_some(stride)
    }

    /// Moves the dwords of a run to their places in the vectors that cover it, and stores each of
    /// those under a mask. That leaves out inactive lanes, and whatever lies between the elements or
    /// past the last. There is one of `vectors` for each cell, and they start at the lane `first`.
    fn store_spread(
        &mut self,
        to: &LaneAccess,
        stride: u32,
        vectors: &[Value],
        first: u32,
        run: Range<u32>,
    ) {
        let (size, bytes) = (to.cell.size(), self.ops.code.bytes);
        let element_bytes = vectors.len() as u32 * size;
        let span = stride * (run.len() as u32 - 1) + element_bytes;
        let start = self.addresses(to, run.clone())[0];

        self.settle(to);
        for offset in (0..span).step_by(bytes as usize) {
            // The lane that a dword belongs to, and how many bytes into its element it lies.
            let owner = |dword: u32| {
                let byte = offset + 4 * dword;
                let is_in_element = byte < span && byte % stride < element_bytes;
                is_in_element.then_some((run.start + byte / stride, byte % stride))
            };
            let spread = self.ops.pick(|dword| match owner(dword) {
                Some((lane, byte)) => {
                    let source = ((lane - first) * size + byte % size) / 4;
                    (vectors[(byte / size) as usize], source)
                }
                None => (vectors[0], dword),
            });
            let mask = self.active_dwords(to.mask, first, |dword| Some(owner(dword)?.0));

            let code = self.code();
            let address = Operand::Memory(start.plus(offset));
            let spread = Operand::Use(spread, bytes);
            code.push(forms::STORE, &[address, spread]);
            code.mask_last(mask);
        }
    }

    /// A boolean for each dword of a vector: whether it has a lane, and that lane is in the mask.
    /// Those lanes are among the same 32 as `first`.
    fn active_dwords(
        &mut self,
        mask: Option<Reg>,
        first: u32,
        lane_of: impl Fn(u32) -> Option<u32>,
    ) -> Value {
        let Some(mask) = mask.filter(|&mask| self.plan.constant(mask).is_none()) else {
            let known = mask.and_then(|mask| self.plan.constant(mask));
            let is_active = |lane: u32| known.is_none_or(|bits| bits >> lane & 1 != 0);
            let dwords = 0..self.ops.code.lanes();
            let active = dwords.filter(|&dword| lane_of(dword).is_some_and(is_active));
            let bits = active.map(|dword| 1 << dword).sum();
            return self.code().constant_mask(bits);
        };

        let address = Address::from(self.scalars.input(mask)).plus(first / u32::BITS * 4);
        let bits = self.code().lasting(Class::Vector, address, Some(4));

        // A dword with no lane keeps no bit, and is compared with something else.
        let own_bit = |dword| lane_of(dword).map(|lane| 1 << (lane % u32::BITS));
        let own = self.code().dwords(|dword| own_bit(dword).unwrap_or(0));
        let wanted = self.code().dwords(|dword| own_bit(dword).unwrap_or(1));
        let kept = self.ops.both(bits, own);
        self.code()
            .general(forms::EQUAL_32, Class::Mask, &[kept, wanted], None)
    }

    /// Says that the memory is about to change, which ends the loads that were put off.
    fn settle(&mut self, to: &LaneAccess) {
        self.code().steps.push(Step::Settle(to.pointer.space()));
    }

    /// One instruction of AVX-512 stores the active lanes of `run`, which is part of `lanes`.
    fn store_masked(
        &mut self,
        to: &LaneAccess,
        vector: Value,
        mut mask: Value,
        lanes: Range<u32>,
        run: Range<u32>,
    ) {
        let (size, before) = (to.cell.size(), run.start - lanes.start);
        if run != lanes {
            let own = self.code().constant_mask(((1 << run.len()) - 1) << before);
            mask = self.ops.both(mask, own);
        }

        let form = match size {
            1 => forms::CUT_TO_8,
            2 => forms::CUT_TO_16,
            4 => forms::STORE,
            _ => forms::STORE_QWORDS,
        };
        let address = self.addresses(to, run)[0].plus(-i64::from(before * size));

        self.settle(to);
        let code = self.code();
        code.push(
            form,
            &[Operand::Memory(address), Operand::Use(vector, code.bytes)],
        );
        code.mask_last(mask);
    }

    /// Stores the lanes `stored` of a vector for each cell. The vectors hold `lanes`.
    fn store_lanes(
        &mut self,
        to: &LaneAccess,
        vectors: &[Value],
        lanes: Range<u32>,
        stored: Range<u32>,
    ) {
        let addresses = self.addresses(to, lanes.clone());
        let target = |(lane, address)| stored.contains(&lane).then_some(address);
        let targets: Targets = lanes.zip(addresses).map(target).collect();
        let size = to.cell.size();

        self.settle(to);
        match *vectors {
            [first, second] => self.store_qword_pairs([first, second], &targets),
            _ if size < 4 => {
                let packed = self.ops.cut_to(size, vectors[0]);
                self.scatter(packed, &targets, size);
            }
            _ => self.scatter(vectors[0], &targets, size),
        }
    }

    /// Stores 16 bytes for each lane, from a vector of first qwords and one of second ones.
    fn store_qword_pairs(&mut self, qwords: [Value; 2], targets: &[Option<Address>]) {
        if self.ops.code.is_avx512() {
            let half = targets.len() / 2;
            for (targets, first) in targets.chunks(half).zip([0, half as u32]) {
                let pairs = self.ops.pick(|dword| {
                    let lane = first + dword / 4;
                    (qwords[dword as usize / 2 % 2], 2 * lane + dword % 2)
                });
                self.scatter(pairs, targets, QUAD);
            }
            return;
        }

        let even_and_odd =
            [forms::UNPACK_LOW_64, forms::UNPACK_HIGH_64].map(|form| self.code().op(form, &qwords));
        for (lane, &target) in targets.iter().enumerate() {
            self.store_element(even_and_odd[lane % 2], lane as u8 / 2, QUAD, target);
        }
    }

    /// Stores the elements of `size` bytes at the start of a vector.
    fn scatter(&mut self, vector: Value, targets: &[Option<Address>], size: u32) {
        // Two elements that are adjacent are one of twice the size.
        let joins = |pair: &[Option<Address>]| match *pair {
            [Some(first), Some(second)] => are_adjacent(&[first, second], size),
            [None, None] => true,
            _ => false,
        };
        if targets.chunks(2).all(joins) {
            let firsts: Targets = targets.iter().copied().step_by(2).collect();
            return self.scatter(vector, &firsts, 2 * size);
        }

        // A small element can be taken only from the first 16 bytes.
        let bytes = targets.len() as u32 * size;
        if size < QUAD && bytes > QUAD {
            let (low, high) = targets.split_at(targets.len() / 2);
            self.scatter(vector, low, size);
            let high_half = self.ops.high_half(vector, bytes);
            return self.scatter(high_half, high, size);
        }

        for (&target, position) in targets.iter().zip(0..) {
            self.store_element(vector, position, size, target);
        }
    }

    fn store_element(&mut self, vector: Value, position: u8, size: u32, target: Option<Address>) {
        let Some(address) = target else { return };
        let (store, extract) = match size {
            1 => (None, forms::EXTRACT_1),
            2 => (None, forms::EXTRACT_2),
            4 => (Some(forms::STORE_4), forms::EXTRACT_4),
            8 => (Some(forms::STORE_8), forms::EXTRACT_8),
            16 => (Some(forms::STORE_16), forms::EXTRACT_16),
            32 => (Some(forms::STORE_32), forms::EXTRACT_32),
            _ => (Some(forms::STORE), forms::STORE),
        };

        let code = self.code();
        let to = Operand::Memory(address);
        match store.filter(|_| position == 0) {
            Some(store) => code.push(store, &[to, Operand::Use(vector, size)]),
            None => {
                let source = Operand::Use(vector, if size < QUAD { QUAD } else { code.bytes });
                code.push(extract, &[to, source, Operand::Immediate(position)]);
            }
        }
    }
}
