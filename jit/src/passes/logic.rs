//! Rules for booleans, and for the integers that machine code uses as masks of lanes.

use super::graph::{Graph, Key};
use crate::analysis::index::Def;
use crate::analysis::range::ValueRange;
use crate::options::Optimisation;
use smallvec::SmallVec;
use wavejit_ir::{Args, InstKind, Op, Type, Type::*, Value, WaveOp};

/// The truth tables of six independent variables.
const VARIABLES: [u64; 6] = [
    0xaaaa_aaaa_aaaa_aaaa,
    0xcccc_cccc_cccc_cccc,
    0xf0f0_f0f0_f0f0_f0f0,
    0xff00_ff00_ff00_ff00,
    0xffff_0000_ffff_0000,
    0xffff_ffff_0000_0000,
];

/// The truth tables of the parts of one formula.
#[derive(Default)]
struct Tables {
    parts: SmallVec<[(Value, u64); 16]>,
    variables: usize,
}

fn combine(op: Op, a: u64, b: u64) -> u64 {
    op.eval(U64, [a, b, 0])
}

impl Graph<'_> {
    pub fn simplify_logic(&mut self, op: Op, [a, b, _]: [Value; 3]) -> Option<Value> {
        for depth in [0, 1, 2, 3] {
            let mut tables = Tables::default();
            let left = self.truth_table(a, depth, &mut tables)?;
            let table = combine(op, left, self.truth_table(b, depth, &mut tables)?);
            if table == 0 || table == u64::MAX {
                return Some(self.constant(Bool, table));
            }
            if let Some(&(same, _)) = tables.parts.iter().find(|part| part.1 == table) {
                return Some(same);
            }
        }
        match op {
            Op::Xor if self.bits(b) == Some(1) => Some(self.op(Op::Not, Bool, &[a])),
            // The lanes of a mask that a narrower one leaves out.
            Op::Xor => [(a, b), (b, a)].into_iter().find_map(|(part, whole)| {
                let [x, y, _] = self
                    .made_by(part, Op::And, Bool)
                    .filter(|args| args.contains(&whole))?;
                let inverse = self.op(Op::Not, Bool, &[if x == whole { y } else { x }]);
                Some(self.op(Op::And, Bool, &[whole, inverse]))
            }),
            _ => None,
        }
    }

    fn truth_table(&self, value: Value, depth: u32, tables: &mut Tables) -> Option<u64> {
        if let Some(known) = tables.parts.iter().find(|part| part.0 == value) {
            return Some(known.1);
        }
        let table = match self.def(value) {
            Def::Const(bits) => bits.wrapping_neg(),
            Def::Pure(Op::Not, Bool, [a, ..])
                if depth > 0 || self.made_by(a, Op::Not, Bool).is_none() =>
            {
                !self.truth_table(a, depth.saturating_sub(1), tables)?
            }
            Def::Pure(op @ (Op::And | Op::Or | Op::Xor), Bool, [a, b, _]) if depth > 0 => combine(
                op,
                self.truth_table(a, depth - 1, tables)?,
                self.truth_table(b, depth - 1, tables)?,
            ),
            _ => {
                tables.variables += 1;
                *VARIABLES.get(tables.variables - 1)?
            }
        };
        tables.parts.push((value, table));
        Some(table)
    }

    pub fn wave(&mut self, op: WaveOp, ty: Type, args: &[Value]) -> Value {
        let constant = self
            .bits(args[0])
            .filter(|_| self.switches.allows(Optimisation::Simplify));
        match (op, constant) {
            (WaveOp::InverseBallot, _) if self.tracks_masks_in(U64) => self.lane_bit(args[0]),
            (WaveOp::Any | WaveOp::All | WaveOp::ReadFirst, Some(_)) => args[0],
            (WaveOp::Ballot, Some(0)) => self.constant(U64, 0),
            (WaveOp::Shuffle, _) if self.bits(args[1]).is_some() => {
                self.plain_wave(WaveOp::ReadLane, ty, args)
            }
            _ => self.plain_wave(op, ty, args),
        }
    }

    pub fn plain_wave(&mut self, op: WaveOp, ty: Type, args: &[Value]) -> Value {
        let (result, kind) = (
            op.result_type(ty),
            InstKind::Wave {
                op,
                ty,
                args: Args::from(args),
            },
        );
        let value = self.define(
            kind,
            result,
            Def::Wave(op, args[0]),
            ValueRange::any(result),
        );
        if let (WaveOp::InverseBallot, Some(mask)) = (op, self.bits(args[0])) {
            self.tables.insert(
                value,
                (0..self.variant.wave_size)
                    .map(|lane| mask >> (lane % 64) & 1)
                    .collect(),
            );
        }
        value
    }

    /// Whether integers of this type have a bit for every lane.
    pub fn tracks_masks_in(&self, ty: Type) -> bool {
        self.variant.wave_size <= ty.bits() && self.switches.allows(Optimisation::Masks)
    }

    /// Each lane's own bit of `mask`, whose type [`Self::tracks_masks_in`] accepts.
    pub fn lane_bit(&mut self, mask: Value) -> Value {
        let key = Key::LaneBit(mask);
        let known = self
            .recall(key)
            .or_else(|| self.nested(|graph| graph.lane_bit_of_parts(mask)));
        let bit = known
            .filter(|_| self.switches.take(Optimisation::Masks))
            .unwrap_or_else(|| {
                let wide = self.op(Op::ToU64, self.type_of(mask).unsigned(), &[mask]);
                self.plain_wave(WaveOp::InverseBallot, U64, &[wide])
            });
        self.remember(key, bit)
    }

    fn lane_bit_of_parts(&mut self, mask: Value) -> Option<Value> {
        let lanes = u64::MAX >> (64 - self.variant.wave_size);
        Some(match self.def(mask) {
            Def::Const(bits) if bits & lanes == 0 || bits & lanes == lanes => {
                self.constant(Bool, bits)
            }
            // A lane that can see a ballot was active in it.
            Def::Wave(WaveOp::Ballot, flag) => flag,
            Def::Pure(Op::ToU32 | Op::ToU64, ty, [a, ..])
                if ty.is_int() && self.tracks_masks_in(U32) =>
            {
                self.lane_bit(a)
            }
            Def::Pure(op @ (Op::And | Op::Or | Op::Xor | Op::Not), _, [a, b, _]) => {
                let bits = [self.lane_bit(a), self.lane_bit(b)];
                self.op(op, Bool, &bits[..op.info().operands.len()])
            }
            Def::Pure(Op::Select, _, [cond, a, b]) => {
                let args = [cond, self.lane_bit(a), self.lane_bit(b)];
                self.expanded(Op::Select, Bool, &args)
            }
            _ => return None,
        })
    }
}
