//! What takes lanes from every strip: ballots, reductions and shuffles.

use super::code::{Freedom, Operand, QUAD, Value};
use super::forms;
use super::translate::Translator;
use crate::plan::{Lanes, Reg, Slot, first_lanes};
use iced_x86::Register;
use smallvec::smallvec;
use wavejit_ir::{Op, Type};

impl Translator<'_> {
    /// Joins the bits of each strip's booleans, 64 at a time.
    pub fn ballot(&mut self, dst: Reg, strips: &[Value]) {
        use Operand::{General, Immediate, Memory, Use};
        let (lanes, bytes) = (self.ops.code.lanes(), self.ops.code.bytes);
        let real_lanes = first_lanes(self.plan.variant.lanes());

        // A mask has no bit past the wave's last lane.
        let mut strips = strips.to_vec();
        if !self.plan.variant.lanes().is_multiple_of(lanes) {
            let last = strips.len() - 1;
            let real = self
                .code()
                .constant_mask((real_lanes >> (last as u32 * lanes)) as u32);
            strips[last] = self.ops.both(strips[last], real);
        }

        let output = self.scalars.output(dst);
        let code = self.code();
        for (strips, word) in strips.chunks((u64::BITS / lanes) as usize).zip(0u32..) {
            code.push(
                forms::MASK_TO_BITS,
                &[General(Register::EAX), Use(strips[0], bytes)],
            );
            for (&strip, number) in strips.iter().zip(0..).skip(1) {
                let place = Immediate((number * lanes) as u8);
                code.push(
                    forms::MASK_TO_BITS,
                    &[General(Register::R11D), Use(strip, bytes)],
                );
                code.push(forms::SHL_GENERAL, &[General(Register::R11), place]);
                code.push(
                    forms::OR_GENERAL,
                    &[General(Register::RAX), General(Register::R11)],
                );
            }
            let to = Memory(output.plus(8 * word));
            code.push(forms::STORE_GENERAL_8, &[to, General(Register::RAX)]);
        }
    }

    /// Combines the strips, and then the halves of what is left until one lane is.
    pub fn reduce(
        &mut self,
        dst: Reg,
        (op, ty): (Op, Type),
        identity: u64,
        mut strips: Vec<Value>,
    ) {
        let lanes = self.ops.code.lanes();
        let real_in_last = self.plan.variant.lanes() % lanes;
        if let Some(last) = strips.last_mut().filter(|_| real_in_last != 0) {
            let identity = self.ops.code.splat(4, identity);
            *last = self
                .ops
                .select_dwords(u32::MAX << real_in_last, identity, *last);
        }

        let mut total = strips[0];
        for &strip in &strips[1..] {
            total = self.ops.pure(op, ty, &[smallvec![total], smallvec![strip]])[0];
        }
        for step in (0..lanes.ilog2()).rev() {
            let swapped = self.ops.pick(|lane| (total, lane ^ 1 << step));
            total = self
                .ops
                .pure(op, ty, &[smallvec![total], smallvec![swapped]])[0];
        }

        let to = Operand::Memory(self.scalars.output(dst));
        self.code()
            .push(forms::STORE_4, &[to, Operand::Use(total, QUAD)]);
    }

    fn all_strips(&mut self, slot: Slot) -> Vec<Value> {
        let strips = self.strips();
        let strip_of = |strip| self.operand(&Lanes::Slot(slot), Type::U32, strip)[0];
        strips.map(strip_of).collect()
    }

    /// A shuffle whose sources are known.
    pub fn permute(&mut self, dst: Slot, src: Slot, sources: &[u8]) {
        let (table, lanes) = (self.all_strips(src), self.ops.code.lanes());
        for strip in self.strips() {
            let picked = self.ops.pick(|lane| {
                let source = sources.get((strip * lanes + lane) as usize);
                let source = u32::from(source.copied().unwrap_or(0));
                (table[(source / lanes) as usize], source % lanes)
            });
            self.write(dst, strip, smallvec![picked]);
            self.save(dst, strip);
        }
    }

    /// One instruction picks from one vector, or with AVX-512 from two. Each later part of the table
    /// serves the lanes whose source is not before it.
    pub fn shuffle(&mut self, dst: Slot, src: Slot, sources: Slot) {
        let table = self.all_strips(src);
        let vectors_at_once = if self.ops.code.is_avx512() { 2 } else { 1 };
        let lanes_at_once = vectors_at_once * self.ops.code.lanes();

        for (sources, strip) in self.all_strips(sources).into_iter().zip(0..) {
            let mut shuffled = None;
            for (part, number) in table.chunks(vectors_at_once as usize).zip(0..) {
                let picked = match *part {
                    [a, b] => {
                        self.code()
                            .update(forms::PERMUTE_TWO, [sources, a, b], Freedom::Plain)
                    }
                    _ => self.code().op(forms::PERMUTE, &[sources, part[0]]),
                };

                shuffled = Some(shuffled.map_or(picked, |earlier| {
                    let first = self.code().splat(4, (number * lanes_at_once).into());
                    let is_earlier = self.ops.compare(Op::Lt, Type::I32, sources, first);
                    self.ops.select(4, is_earlier, earlier, picked)
                }));
            }
            self.write(dst, strip, shuffled.into_iter().collect());
            self.save(dst, strip);
        }
    }
}
