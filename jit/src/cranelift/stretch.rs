//! Emits a stretch as a loop over strips of lanes, with one loop for each run if its operands differ by run.
//!
//! Within a strip, values stay in vector registers. Slots and memory are read where they are first needed, which
//! keeps few values alive; the scheduler has made sure that nothing in the stretch changes what is read.

use super::function::{CHECKED, Emitter, cell_type};
use super::ops::scalar_type;
use super::vector::{Quad, halves, vector_type};
use crate::options::Optimisation;
use crate::plan::{Home, LaneOp, Lanes, Pattern, Pointer, Reg, Slot, Touch};
use crate::variant::VECTOR;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{BlockArg, InstBuilder, MemFlagsData, Value, types::*};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::{SmallVec, smallvec};
use wavejit_ir::{Cell, Op, Type};

/// A value in each quad of a strip.
type Quads = SmallVec<[Quad; 4]>;

/// One round of a stretch's loop.
struct Strip<'s> {
    /// The first lane of the loop.
    first: u32,
    /// Lanes past `first`; absent where there is only one round.
    position: Option<Value>,
    /// Lanes past `position`.
    skip: u32,
    quads: u32,
    /// Vectors made before the loop.
    splats: &'s FxHashMap<Reg, Value>,
    values: FxHashMap<Slot, Quads>,
    loads: FxHashMap<Slot, &'s LaneOp>,
    masks: FxHashMap<Reg, Quads>,
    addresses: FxHashMap<(Value, u32), Value>,
    regs: &'s FxHashMap<Reg, Value>,
}

fn operands(op: &LaneOp) -> &[Lanes] {
    match op {
        LaneOp::Pure { args, .. } => args,
        LaneOp::Move { src, .. } | LaneOp::Store { src, .. } | LaneOp::Greatest { src, .. } => {
            std::slice::from_ref(src)
        }
        LaneOp::Load { .. } | LaneOp::Ballot { .. } => &[],
    }
}

fn pointer(op: &LaneOp) -> Option<&Pointer> {
    if let LaneOp::Load { from: pointer, .. } | LaneOp::Store { to: pointer, .. } = op {
        Some(pointer)
    } else {
        None
    }
}

/// About how many machine instructions an operation takes per quad.
fn cost(op: &LaneOp) -> u32 {
    match op {
        LaneOp::Move { .. } => 0,
        LaneOp::Load { pattern: Pattern::Indexed(..), .. } => 8,
        LaneOp::Pure {
            op: Op::Div | Op::Rem | Op::Clz | Op::Ctz | Op::Popcount | Op::BitReverse,
            ty,
            ..
        } if ty.is_int() => 20,
        LaneOp::Pure { op: Op::Min | Op::Max, ty, .. } if ty.is_float() => 6,
        LaneOp::Pure { ty, .. } => halves(*ty) as u32,
        _ => 1,
    }
}

impl Emitter<'_, '_> {
    /// Quads per round, and rounds to write out in place of a loop. Wider strips hide latency and loop overhead,
    /// and cost compile time.
    fn strip_width(&self, ops: &[LaneOp], quads: u32, loops: u32) -> (u32, u32) {
        let cost = ops.iter().map(cost).sum::<u32>().max(1);
        let budget = match (self.plan.blocks.len() > 600, self.depth) {
            (true, _) => 0,
            (_, 0) => 32,
            _ => 128,
        };
        let fits = |copies: u32| quads.is_multiple_of(copies) && copies * loops * cost <= budget;
        let copies = [8, 4, 2]
            .into_iter()
            .find(|&copies| fits(copies) && self.switches.take(Optimisation::WideStrips))
            .unwrap_or(1);
        let width = copies.min(if cost > 4 { 2 } else { 4 });
        (width, copies / width)
    }

    pub fn stretch(&mut self, ops: &[LaneOp]) {
        let per_run = ops.iter().flat_map(|op| {
            operands(op).iter().map(Lanes::regs).chain(pointer(op).map(|pointer| &pointer.runs[..]))
        });
        let loops = per_run.map(<[Reg]>::len).max().unwrap_or(1).max(1) as u32;
        let lanes = self.plan.variant.lanes() / loops;
        let (quads, copies) = self.strip_width(ops, lanes / VECTOR, loops);

        // A slot that is read and then written holds what its readers need until the strip ends.
        let (mut read, mut last_write) = (FxHashSet::default(), FxHashMap::default());
        for (position, op) in ops.iter().enumerate() {
            op.touches(&mut |touch| match touch {
                Touch::ReadLanes(slot) if !last_write.contains_key(&slot) => _ = read.insert(slot),
                Touch::WriteLanes(slot) => _ = last_write.insert(slot, position),
                _ => {}
            });
        }
        let mut totals: Vec<Value> = Vec::new();
        for op in ops {
            match op {
                LaneOp::Ballot { dst, .. } => totals.push(self.ops.constant(self.type_of(*dst), 0)),
                LaneOp::Greatest { .. } => totals.push(self.ops.constant(I32X4, 0)),
                _ => {}
            }
        }
        for run in 0..loops {
            let (mut splats, mut regs) = (FxHashMap::default(), FxHashMap::default());
            self.prepare(ops, run as usize, &mut splats, &mut regs);
            let body = (quads * copies * VECTOR != lanes).then(|| self.ops.b.create_block());
            let position = body.map(|body| {
                let mut args: Vec<BlockArg> = totals.iter().map(|&total| total.into()).collect();
                args.push(self.ops.constant(I64, 0).into());
                self.ops.b.ins().jump(body, &args);
                totals
                    .iter_mut()
                    .for_each(|total| *total = self.ops.b.append_block_param(body, self.ops.type_of(*total)));
                self.ops.b.switch_to_block(body);
                self.ops.b.append_block_param(body, I64)
            });
            let mut strip = Strip {
                first: run * lanes,
                position,
                skip: 0,
                quads,
                splats: &splats,
                regs: &regs,
                values: FxHashMap::default(),
                loads: FxHashMap::default(),
                masks: FxHashMap::default(),
                addresses: FxHashMap::default(),
            };
            for _ in 0..copies {
                self.strip(&mut strip, ops, &mut totals, |slot, position| {
                    (last_write[&slot] == position).then(|| read.contains(&slot))
                });
                strip.skip += quads * VECTOR;
            }
            if let Some((body, position)) = body.zip(position) {
                let next = self.ops.b.ins().iadd_imm_u(position, i64::from(strip.skip));
                let goes_on = self.ops.b.ins().icmp_imm_u(IntCC::NotEqual, next, i64::from(lanes));
                let args: Vec<BlockArg> = totals.iter().chain([&next]).map(|&value| value.into()).collect();
                let after = self.ops.b.create_block();
                self.ops.b.ins().brif(goes_on, body, &args, after, &[]);
                self.ops.b.switch_to_block(after);
            }
        }
        let results = ops.iter().filter(|op| matches!(op, LaneOp::Ballot { .. } | LaneOp::Greatest { .. }));
        for (op, total) in results.zip(totals) {
            match *op {
                LaneOp::Ballot { dst, .. } => self.write(dst, total),
                LaneOp::Greatest { dst, .. } => {
                    let greatest = [[2, 3, 0, 1], [1, 0, 3, 2]].into_iter().fold(total, |greatest, words| {
                        let swapped = self.ops.shuffle(greatest, greatest, words, I32X4);
                        self.ops.b.ins().umax(greatest, swapped)
                    });
                    let greatest = self.ops.b.ins().extractlane(greatest, 0);
                    self.write(dst, greatest);
                }
                _ => {}
            }
        }
    }

    /// Reads a run's pointers and spreads its scalars, before its loop.
    fn prepare(
        &mut self,
        ops: &[LaneOp],
        run: usize,
        splats: &mut FxHashMap<Reg, Value>,
        regs: &mut FxHashMap<Reg, Value>,
    ) {
        for op in ops {
            let is_shift = matches!(op, LaneOp::Pure { op: Op::Shl | Op::Shr, .. });
            for (position, operand) in operands(op).iter().enumerate() {
                let Lanes::Runs(runs, 0) = operand else { continue };
                let reg = runs[run % runs.len()];
                let info = self.plan.reg(reg);
                if !(is_shift && position == 1
                    || matches!(info.home, Home::Const(_))
                    || splats.contains_key(&reg))
                {
                    let mut scalar = self.read(reg);
                    if info.ty == Type::Bool {
                        scalar = self.ops.b.ins().bmask(I32, scalar);
                    }
                    splats.insert(reg, self.ops.b.ins().splat(vector_type(info.ty), scalar));
                }
            }
            if let Some(reg) = pointer(op).map(|pointer| pointer.runs[run % pointer.runs.len()]) {
                regs.entry(reg).or_insert_with(|| self.read(reg));
            }
        }
        regs.insert(Reg::FRAME, self.read(Reg::FRAME));
    }

    /// `is_final` says of a write to a slot whether it is the last, and if so whether its store must wait.
    fn strip<'s>(
        &mut self,
        strip: &mut Strip<'s>,
        ops: &'s [LaneOp],
        totals: &mut [Value],
        is_final: impl Fn(Slot, usize) -> Option<bool>,
    ) {
        strip.values.clear();
        strip.masks.clear();
        let mut totals = totals.iter_mut();
        let mut waiting = Vec::new();
        for (position, op) in ops.iter().enumerate() {
            let (dst, value) = match op {
                LaneOp::Pure { dst, op, ty, args } => (*dst, self.lane_pure(strip, *op, *ty, args)),
                LaneOp::Move { dst, src } => (*dst, self.quads(strip, src, self.plain_type(*dst), false)),
                LaneOp::Load { dst, .. } => {
                    strip.loads.insert(*dst, op);
                    if self.plan.slot(*dst).home == Home::Local {
                        continue;
                    }
                    (*dst, self.quads(strip, &Lanes::Slot(*dst), self.plain_type(*dst), false))
                }
                LaneOp::Store { cell, to, src, mask } => {
                    self.store(strip, *cell, to, src, *mask);
                    continue;
                }
                LaneOp::Ballot { src, .. } => {
                    totals.next().into_iter().for_each(|total| *total = self.ballot(strip, *src, *total));
                    continue;
                }
                LaneOp::Greatest { src, .. } => {
                    let quads = self.quads(strip, src, Type::U32, true);
                    let mut greatest = |total, quad: &Quad| self.ops.b.ins().umax(total, quad[0]);
                    totals
                        .next()
                        .into_iter()
                        .for_each(|total| *total = quads.iter().fold(*total, &mut greatest));
                    continue;
                }
            };
            strip.values.insert(dst, value);
            match is_final(dst, position).filter(|_| self.plan.slot(dst).home != Home::Local) {
                Some(true) => waiting.push(dst),
                Some(false) => self.save(strip, dst),
                None => {}
            }
        }
        waiting.into_iter().for_each(|slot| self.save(strip, slot));
    }

    fn plain_type(&self, slot: Slot) -> Type {
        if self.plan.slot(slot).size == 8 { Type::U64 } else { Type::U32 }
    }

    fn lane_pure(&mut self, strip: &mut Strip, op: Op, ty: Type, args: &[Lanes]) -> Quads {
        let is_constant = |arg: &Lanes, bits| matches!(arg, Lanes::Runs(runs, 0) if runs.iter().all(|&reg| self.plan.reg(reg).home == Home::Const(bits)));
        if op == Op::Select && ty.bits() == 32 && is_constant(&args[2], 0) {
            return self.lane_pure(strip, Op::And, Type::U32, &args[..2]);
        }
        let operands =
            op.info().operands.iter().zip(args).enumerate().map(|(position, (operand, arg))| match arg {
                Lanes::Runs(runs, 0) if position == 1 && matches!(op, Op::Shl | Op::Shr) => {
                    smallvec![smallvec![self.read_as(self.run_of(strip, runs).0, I32)]; strip.quads as usize]
                }
                _ => self.quads(strip, arg, operand.resolve(ty), true),
            });
        let operands: SmallVec<[Quads; 3]> = operands.collect();
        let quad = |quad: usize| {
            self.ops.vector(
                op,
                ty,
                &operands.iter().map(|operand| operand[quad].clone()).collect::<SmallVec<[_; 3]>>(),
            )
        };
        (0..strip.quads as usize).map(quad).collect()
    }

    /// The scalar that stands for the strip's lanes, and how far the strip starts past that scalar's first lane,
    /// `position` aside.
    fn run_of(&self, strip: &Strip, runs: &[Reg]) -> (Reg, u32) {
        let lanes = self.plan.variant.lanes() / runs.len() as u32;
        (runs[(strip.first / lanes) as usize], strip.first % lanes + strip.skip)
    }

    /// The strip's part of a value. Unless `exact`, it may have any type of the same width as `ty`.
    fn quads(&mut self, strip: &mut Strip, lanes: &Lanes, ty: Type, exact: bool) -> Quads {
        let mut quads = match lanes {
            Lanes::Slot(slot) => strip.values.get(slot).cloned().unwrap_or_else(|| {
                let quads = match strip.loads.get(slot) {
                    Some(&&LaneOp::Load { cell, ref from, pattern, .. }) => {
                        self.load(strip, cell, from, pattern, ty)
                    }
                    _ => {
                        let (address, offset) = self.slot_address(strip, *slot);
                        self.load_vectors(strip, ty, MemFlagsData::trusted(), address, offset)
                    }
                };
                strip.values.insert(*slot, quads.clone());
                quads
            }),
            Lanes::Runs(runs, stride) => self.spread(strip, runs, *stride, ty),
            Lanes::Bits(mask) => strip.masks.get(mask).cloned().unwrap_or_else(|| {
                let quads = self.expand_mask(strip, *mask);
                strip.masks.insert(*mask, quads.clone());
                quads
            }),
        };
        let mut last = None;
        for vector in quads.iter_mut().flatten().filter(|_| exact) {
            let cast = last
                .filter(|&(from, _)| from == *vector)
                .map_or_else(|| self.ops.cast(*vector, vector_type(ty)), |(_, to)| to);
            last = Some((std::mem::replace(vector, cast), cast));
        }
        quads
    }

    fn spread(&mut self, strip: &Strip, runs: &[Reg], stride: u64, ty: Type) -> Quads {
        let (reg, past) = self.run_of(strip, runs);
        let (int, vectors) = (ty.unsigned(), halves(ty) as u64);
        let splat = match (stride, self.plan.reg(reg).home) {
            (0, Home::Const(bits)) if self.plan.reg(reg).ty == Type::Bool => {
                self.ops.constant(I32X4, bits.wrapping_neg())
            }
            (0, Home::Const(bits)) => self.ops.constant(vector_type(ty), bits),
            (0, _) => strip.splats[&reg],
            _ => {
                let mut first = self.read_as(reg, scalar_type(int));
                if let Some(position) = strip.position {
                    let mut steps = self.ops.cast(position, scalar_type(int));
                    if stride != 1 {
                        steps = self.ops.b.ins().imul_imm_s(steps, int.signed().int_value(stride) as i64);
                    }
                    first = self.ops.b.ins().iadd(first, steps);
                }
                self.ops.b.ins().splat(vector_type(int), first)
            }
        };
        let mut vector = |number: u64| {
            if stride == 0 {
                return splat;
            }
            let first = u64::from(past) + number * (4 / vectors);
            let ramp = self.ops.vector_constant(vector_type(int), |lane| (first + lane).wrapping_mul(stride));
            self.ops.b.ins().iadd(splat, ramp)
        };
        (0..u64::from(strip.quads))
            .map(|quad| (0..vectors).map(|half| vector(quad * vectors + half)).collect())
            .collect()
    }

    fn expand_mask(&mut self, strip: &Strip, mask: Reg) -> Quads {
        let mut bits = self.read(mask);
        let mut first = strip.first + strip.skip;
        if let Some(position) = strip.position {
            bits = self.ops.b.ins().ushr(bits, position);
        }
        if first + strip.quads * VECTOR > 32 {
            bits = self.ops.b.ins().ushr_imm_u(bits, i64::from(std::mem::take(&mut first)));
        }
        let bits = self.ops.cast(bits, I32);
        let bits = self.ops.b.ins().splat(I32X4, bits);
        let quad = |quad: u32| {
            let own = self.ops.vector_constant(I32X4, |lane| 1 << (u64::from(first + quad * VECTOR) + lane));
            let set = self.ops.b.ins().band(bits, own);
            smallvec![self.ops.b.ins().icmp(IntCC::Equal, set, own)]
        };
        (0..strip.quads).map(quad).collect()
    }

    fn ballot(&mut self, strip: &mut Strip, src: Slot, total: Value) -> Value {
        let mut masks: SmallVec<[Value; 4]> =
            self.quads(strip, &Lanes::Slot(src), Type::Bool, true).iter().map(|quad| quad[0]).collect();
        while masks.len() > 1 {
            masks = masks.chunks(2).map(|pair| self.ops.b.ins().snarrow(pair[0], pair[1])).collect();
        }
        let bits = self.ops.b.ins().vhigh_bits(I32, masks[0]);
        let mut bits = self.ops.cast(bits, self.ops.type_of(total));
        if let Some(position) = strip.position {
            bits = self.ops.b.ins().ishl(bits, position);
        }
        match strip.first + strip.skip {
            0 if strip.position.is_none() => return bits,
            0 => {}
            first => bits = self.ops.b.ins().ishl_imm_u(bits, i64::from(first)),
        }
        self.ops.b.ins().bor(total, bits)
    }

    /// The address of the strip's first element, in an array of `size`-byte ones whose `past`th it is.
    fn advance(
        &mut self,
        strip: &mut Strip,
        (base, offset): (Value, i32),
        size: u32,
        past: u32,
    ) -> (Value, i32) {
        let address = strip.position.map_or(base, |position| {
            *strip.addresses.entry((base, size)).or_insert_with(|| self.ops.index(base, position, size))
        });
        (address, offset + (past * size) as i32)
    }

    fn slot_address(&mut self, strip: &mut Strip, slot: Slot) -> (Value, i32) {
        let home = match self.plan.slot(slot).home {
            Home::Frame(offset) => (strip.regs[&Reg::FRAME], offset as i32),
            _ => self.locate_slot(slot),
        };
        self.advance(strip, home, self.plan.slot(slot).size, strip.first + strip.skip)
    }

    fn element_address(&mut self, strip: &mut Strip, pointer: &Pointer, size: u32) -> (Value, i32) {
        let (reg, past) = self.run_of(strip, &pointer.runs);
        self.advance(strip, (strip.regs[&reg], pointer.offset), size, past)
    }

    fn load_vectors(
        &mut self,
        strip: &Strip,
        ty: Type,
        flags: MemFlagsData,
        address: Value,
        offset: i32,
    ) -> Quads {
        let mut offsets = (offset..).step_by(16);
        let mut load = |offset| self.ops.b.ins().load(vector_type(ty), flags, address, offset);
        (0..strip.quads).map(|_| offsets.by_ref().take(halves(ty)).map(&mut load).collect()).collect()
    }

    fn save(&mut self, strip: &mut Strip, slot: Slot) {
        let (address, offset) = self.slot_address(strip, slot);
        for (&vector, offset) in strip.values[&slot].iter().flatten().zip((offset..).step_by(16)) {
            self.ops.b.ins().store(MemFlagsData::trusted(), vector, address, offset);
        }
    }

    /// `ty` is the type that the first user wants.
    fn load(&mut self, strip: &mut Strip, cell: Cell, from: &Pointer, pattern: Pattern, ty: Type) -> Quads {
        let (size, base) = (cell.size(), strip.regs[&self.run_of(strip, &from.runs).0]);
        match pattern {
            Pattern::Broadcast => {
                let scalar = self.ops.b.ins().load(scalar_type(ty), CHECKED, base, from.offset);
                smallvec![smallvec![self.ops.b.ins().splat(vector_type(ty), scalar); halves(ty)]; strip.quads as usize]
            }
            Pattern::Contiguous if size >= 4 => {
                let (address, offset) = self.element_address(strip, from, size);
                self.load_vectors(strip, ty, CHECKED, address, offset)
            }
            Pattern::Contiguous => {
                let (address, offset) = self.element_address(strip, from, size);
                let quad = |quad: u32| {
                    let (chunk, lanes) = if size == 1 { (I32X4, I8X16) } else { (I64X2, I16X8) };
                    let bytes = self.ops.b.ins().load(
                        chunk.lane_type(),
                        CHECKED,
                        address,
                        offset + (quad * VECTOR * size) as i32,
                    );
                    let bytes = self.ops.b.ins().scalar_to_vector(chunk, bytes);
                    let narrow = self.ops.cast(bytes, lanes);
                    smallvec![(size..3).fold(narrow, |narrow, _| {
                        self.ops.widen_low(cell.value_type().is_signed(), narrow)
                    })]
                };
                (0..strip.quads).map(quad).collect()
            }
            Pattern::Indexed(indices, scale) => {
                let (table, offset) = self.slot_address(strip, indices);
                let (int, vectors) = (ty.unsigned(), halves(ty) as u32);
                let element = Cell::holding(int).filter(|_| size >= 4).unwrap_or(cell);
                let mut vector = |number: u32| {
                    self.ops.assemble(vector_type(int), |ops, lane| {
                        let index = ops.b.ins().uload32(
                            CHECKED,
                            table,
                            offset + 4 * (number * VECTOR / vectors + lane as u32) as i32,
                        );
                        let address = ops.index(base, index, scale);
                        ops.load(element, address, from.offset)
                    })
                };
                (0..strip.quads)
                    .map(|quad| (0..vectors).map(|half| vector(quad * vectors + half)).collect())
                    .collect()
            }
        }
    }

    fn store(&mut self, strip: &mut Strip, cell: Cell, to: &Pointer, src: &Lanes, mask: Option<Reg>) {
        let (size, ty) = (cell.size(), cell.value_type());
        let mut quads = self.quads(strip, src, ty, mask.is_some());
        let (address, offset) = self.element_address(strip, to, size);
        if let Some(mask) = mask {
            let masks = self.quads(strip, &Lanes::Bits(mask), Type::Bool, true);
            let olds = self.load_vectors(strip, ty, CHECKED, address, offset);
            let choices = masks.into_iter().zip(quads).zip(olds);
            quads = choices
                .map(|((mask, new), old)| self.ops.vector(Op::Select, ty, &[mask, new, old]))
                .collect();
        }
        for (&vector, offset) in quads.iter().flatten().zip((offset..).step_by(16.min(4 * size as usize))) {
            let mut value = vector;
            if size < 4 {
                let bytes =
                    std::array::from_fn(|byte| (byte as u32 / size % 4 * 4 + byte as u32 % size) as u8);
                let packed = self.ops.shuffle_bytes(vector, vector, bytes);
                let chunks = self.ops.cast(packed, if cell_type(cell) == I8 { I32X4 } else { I64X2 });
                value = self.ops.b.ins().extractlane(chunks, 0);
            }
            self.ops.b.ins().store(CHECKED, value, address, offset);
        }
    }
}
