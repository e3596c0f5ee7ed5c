//! Stores. Runs are stored in order, since those of one access may overlap.

use super::are_adjacent;
use crate::plan::{LaneAccess, Lanes, Pattern, lane_bytes};
use crate::wide::code::{Address, Operand, QUAD, Step, Value};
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
