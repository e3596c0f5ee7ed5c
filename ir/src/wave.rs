//! The table of operations across the lanes of a wave. Only active lanes take part.

use crate::op::{BOOL, T, U32, U64, table};
use crate::{Op, Type};

table! {
    /// An operation across the active lanes of a wave.
    WaveOp {
        Ballot "ballot" Only(Type::Bool), [T] -> U64, "Bit n is set if lane n is active and a holds there";
        BallotHigh "ballot_high" Only(Type::Bool), [T] -> U64, "As `ballot`, for lanes 64 to 127";
        InverseBallot "inverse_ballot" Only(Type::U64), [T] -> BOOL, "Bit (lane modulo 64) of the lane's own a";
        Any "any" Only(Type::Bool), [T] -> T, "Whether a holds in some active lane";
        All "all" Only(Type::Bool), [T] -> T, "Whether a holds in every active lane";
        Shuffle "shuffle" Number, [T, U32] -> T, "a from lane b modulo the wave size; 0 if that lane is not active";
        ReadLane "read_lane" Number, [T, U32] -> T, "As `shuffle`, with the b of the first active lane";
        ReadFirst "read_first" Number, [T] -> T, "a from the first active lane";
        ReduceAdd "reduce_add" Number, [T] -> T, "The sum over the active lanes, from 0 and in lane order";
        ReduceMin "reduce_min" Number, [T] -> T, "`min` over the active lanes";
        ReduceMax "reduce_max" Number, [T] -> T, "`max` over the active lanes";
        ReduceAnd "reduce_and" Int, [T] -> T, "`and` over the active lanes";
        ReduceOr "reduce_or" Int, [T] -> T, "`or` over the active lanes";
        ReduceXor "reduce_xor" Int, [T] -> T, "`xor` over the active lanes";
        PrefixSum "prefix_sum" Number, [T] -> T, "As `reduce_add`, over the lanes before this one";
        PrefixSumInclusive "prefix_sum_inclusive" Number, [T] -> T, "As `prefix_sum`, with this lane too";
    }
}

impl WaveOp {
    /// Whether the operation is part of the text format's promise. `inverse_ballot` serves only
    /// lifted machine code.
    pub fn is_stable(self) -> bool {
        self != Self::InverseBallot
    }

    /// For a reduction or a prefix sum: the operation that it folds over the lanes, and the bits
    /// that it starts from.
    pub fn fold(self, ty: Type) -> Option<(Op, u64)> {
        let (least, greatest) = ty.int_range();
        // For floats, `min` and `max` pass over a NaN, which makes it the identity of both.
        let extreme = |int: i128| {
            if ty.is_float() {
                ty.float_bits(f64::NAN)
            } else {
                int as u64 & ty.mask()
            }
        };

        Some(match self {
            Self::ReduceAdd | Self::PrefixSum | Self::PrefixSumInclusive => (Op::Add, 0),
            Self::ReduceMin => (Op::Min, extreme(greatest)),
            Self::ReduceMax => (Op::Max, extreme(least)),
            Self::ReduceAnd => (Op::And, ty.mask()),
            Self::ReduceOr => (Op::Or, 0),
            Self::ReduceXor => (Op::Xor, 0),
            _ => return None,
        })
    }
}
