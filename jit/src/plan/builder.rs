//! Appends steps to a plan. Scalar work is folded, shared within a block, and moved to the start of the workgroup
//! or of the launch when its operands allow.

use super::lane_ops::LaneKey;
use super::*;
use crate::analysis::index::padded;
use crate::context::{self, frame};
use crate::options::Optimisation;
use rustc_hash::FxHashMap;
use wavejit_ir::{Cell, Op, Type::*};

/// Longer blocks are cut, so that functions can be.
const MAX_BLOCK_STEPS: usize = 400;
/// Nothing more is hoisted into a block this long.
const MAX_HOISTED_STEPS: usize = 600;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Key {
    Const(Type, bool, u128),
    Pure(Op, Type, [Reg; 3]),
    Load(Cell, Reg, i32),
    Reduce(Op, Type, Slot),
    Field(bool, u32, Type),
}

pub struct Builder<'a> {
    pub plan: Plan,
    pub switches: &'a Switches,
    /// The number of the kernel's loops around the current block.
    pub depth: u32,
    /// Changes whenever a value read from memory may be out of date, or a new block starts.
    pub epoch: u32,
    current: BlockId,
    /// The blocks that compute what a launch and what a workgroup shares.
    pub preambles: [BlockId; 2],
    everywhere: FxHashMap<Key, Reg>,
    in_block: FxHashMap<Key, Reg>,
    /// The lane operations of this block, and the masks that it has spread over lanes.
    pub(super) lanes_in_block: FxHashMap<LaneKey, Slot>,
    pub(super) tables: FxHashMap<Box<[u32]>, Slot>,
}

impl<'a> Builder<'a> {
    /// Starts in the entry block. The context's arrays end at `context_bytes`.
    pub fn new(variant: Variant, context_bytes: u32, switches: &'a Switches) -> Self {
        let pointer = |level| RegInfo {
            ty: U64,
            wide: false,
            level,
            home: Home::Local,
        };
        let plan = Plan {
            variant,
            regs: vec![
                pointer(Level::Launch),
                pointer(Level::Driver),
                pointer(Level::Driver),
            ],
            slots: Vec::new(),
            blocks: Vec::new(),
            order: Vec::new(),
            loops: Vec::new(),
            context_bytes: context_bytes.next_multiple_of(64),
            frame_bytes: frame::local_ids(&variant, 3),
            frame_stride: Reg(2),
            tables: Vec::new(),
        };
        let mut builder = Self {
            plan,
            switches,
            depth: 0,
            epoch: 0,
            current: BlockId(0),
            preambles: [BlockId(1), BlockId(2)],
            everywhere: FxHashMap::default(),
            in_block: FxHashMap::default(),
            lanes_in_block: FxHashMap::default(),
            tables: FxHashMap::default(),
        };
        let [entry, launch, workgroup] = [(); 3].map(|()| builder.new_block());
        builder.start(entry);
        let is_fresh = builder.field(context::FRESH, U32, Level::Driver);
        builder.end(Exit::Branch(is_fresh, launch, workgroup));
        builder.start(launch);
        builder.end(Exit::Jump(workgroup));
        builder.start(workgroup);
        builder.continue_in_new_block();
        builder
    }

    pub fn new_block(&mut self) -> BlockId {
        let block = Block {
            steps: Vec::new(),
            exit: Exit::Return,
            depth: 0,
            cold: false,
            resumes: false,
            part: 0,
        };
        self.plan.blocks.push(block);
        BlockId(self.plan.blocks.len() as u32 - 1)
    }

    /// Makes `block` the next in program order, and the current one.
    pub fn start(&mut self, block: BlockId) -> &mut Block {
        self.current = block;
        self.epoch += 1;
        self.forget();
        self.plan.order.push(block);
        let block = &mut self.plan.blocks[block.0 as usize];
        block.depth = self.depth;
        block
    }

    pub fn end(&mut self, exit: Exit) {
        self.plan.blocks[self.current.0 as usize].exit = match exit {
            Exit::Branch(cond, yes, no) if let Some(bits) = self.bits(cond) => {
                Exit::Jump(if bits != 0 { yes } else { no })
            }
            exit => exit,
        };
    }

    pub fn continue_in_new_block(&mut self) -> BlockId {
        let next = self.new_block();
        self.end(Exit::Jump(next));
        self.start(next);
        next
    }

    /// Goes on in a new block if `cond` is not zero, and otherwise at `other`.
    pub fn continue_if(&mut self, cond: Reg, other: BlockId) {
        if self.bits(cond).is_none_or(|bits| bits == 0) {
            let next = self.new_block();
            self.end(Exit::Branch(cond, next, other));
            self.start(next);
        }
    }

    pub fn mark_cold(&mut self) {
        self.plan.blocks[self.current.0 as usize].cold = true;
    }

    pub fn limit_block_size(&mut self) {
        if self.plan.block(self.current).steps.len() > MAX_BLOCK_STEPS {
            self.continue_in_new_block();
        }
    }

    /// Starts the head of a loop, and gives what [`Self::close_loop`] needs.
    pub fn open_loop(&mut self) -> (BlockId, usize) {
        (self.continue_in_new_block(), self.plan.order.len() - 1)
    }

    /// Says that the current block is the last of a loop.
    pub fn close_loop(&mut self, start: usize) {
        self.plan.loops.push(start..=self.plan.order.len() - 1);
    }

    pub fn push(&mut self, step: Step) {
        self.plan.blocks[self.current.0 as usize].steps.push(step);
    }

    pub fn new_reg(&mut self, ty: Type, level: Level) -> Reg {
        self.plan.regs.push(RegInfo {
            ty,
            wide: false,
            level,
            home: Home::Local,
        });
        Reg(self.plan.regs.len() as u32 - 1)
    }

    pub fn new_mask(&mut self) -> Reg {
        let mask = self.new_reg(U64, Level::Wave);
        self.plan.regs[mask.0 as usize].wide = self.has_wide_masks();
        mask
    }

    pub fn has_wide_masks(&self) -> bool {
        self.plan.variant.lanes() > 64
    }

    pub fn new_slot(&mut self, ty: Type) -> Slot {
        self.plan.slots.push(SlotInfo {
            size: if ty.bits() == 64 { 8 } else { 4 },
            home: Home::Local,
        });
        Slot(self.plan.slots.len() as u32 - 1)
    }

    fn fixed(&mut self, key: Key, info: RegInfo) -> Reg {
        *self.everywhere.entry(key).or_insert_with(|| {
            self.plan.regs.push(info);
            Reg(self.plan.regs.len() as u32 - 1)
        })
    }

    fn any_constant(&mut self, ty: Type, wide: bool, bits: u128) -> Reg {
        self.fixed(
            Key::Const(ty, wide, bits),
            RegInfo {
                ty,
                wide,
                level: Level::Launch,
                home: Home::Const(bits),
            },
        )
    }

    pub fn constant(&mut self, ty: Type, bits: u64) -> Reg {
        self.any_constant(ty.unsigned(), false, (bits & ty.mask()).into())
    }

    pub fn constant_mask(&mut self, bits: u128) -> Reg {
        self.any_constant(U64, self.has_wide_masks(), bits)
    }

    /// The mask of every lane, padding included.
    pub fn all_lanes(&mut self) -> Reg {
        self.constant_mask(u128::MAX >> (128 - self.plan.variant.lanes()))
    }

    pub fn bits(&self, reg: Reg) -> Option<u128> {
        if let Home::Const(bits) = self.plan.reg(reg).home {
            Some(bits)
        } else {
            None
        }
    }

    /// A field of the context that changes at `level`.
    pub fn field(&mut self, offset: u32, ty: Type, level: Level) -> Reg {
        self.fixed(
            Key::Field(false, offset, ty),
            RegInfo {
                ty,
                wide: false,
                level,
                home: Home::Context(offset),
            },
        )
    }

    pub fn frame_field(&mut self, offset: u32, ty: Type) -> Reg {
        let wide = offset == frame::LIVE && self.has_wide_masks();
        self.fixed(
            Key::Field(true, offset, ty),
            RegInfo {
                ty,
                wide,
                level: Level::Wave,
                home: Home::Frame(offset),
            },
        )
    }

    /// Called whenever a register or a slot is overwritten, or a block ends.
    pub fn forget(&mut self) {
        self.in_block.clear();
        self.lanes_in_block.clear();
    }

    /// Overwrites a register, extending or cutting the value to fit.
    pub fn assign(&mut self, dst: Reg, src: Reg) {
        self.forget();
        self.push(Step::Move { dst, src });
    }

    /// A register that keeps the value that `src` has now.
    pub fn copy_scalar(&mut self, src: Reg) -> Reg {
        let dst = Reg(self.plan.regs.len() as u32);
        self.plan.regs.push(RegInfo {
            level: Level::Wave,
            home: Home::Local,
            ..self.plan.reg(src)
        });
        self.push(Step::Move { dst, src });
        dst
    }

    /// Defines a register from others that may be hoisted, or finds one that is already so defined.
    pub(super) fn derive(
        &mut self,
        key: Key,
        mut info: RegInfo,
        step: impl FnOnce(Reg) -> Step,
    ) -> Reg {
        if let Some(&known) = self
            .in_block
            .get(&key)
            .or_else(|| self.everywhere.get(&key))
        {
            return known;
        }
        let has_room =
            |preamble: &BlockId| self.plan.block(*preamble).steps.len() < MAX_HOISTED_STEPS;
        let preamble = self
            .preambles
            .get(info.level as usize)
            .copied()
            .filter(has_room);
        let preamble = preamble.filter(|_| self.switches.take(Optimisation::Hoist));
        if preamble.is_none() {
            info.level = Level::Wave;
        }
        let dst = Reg(self.plan.regs.len() as u32);
        self.plan.regs.push(info);
        if preamble.is_some() {
            &mut self.everywhere
        } else {
            &mut self.in_block
        }
        .insert(key, dst);
        self.plan.blocks[preamble.unwrap_or(self.current).0 as usize]
            .steps
            .push(step(dst));
        dst
    }

    /// Reads host memory that does not change during a launch.
    pub fn load_fixed(&mut self, cell: Cell, address: Reg, offset: i32) -> Reg {
        let info = RegInfo {
            ty: cell.value_type(),
            home: Home::Local,
            ..self.plan.reg(address)
        };
        let from = Pointer {
            runs: Runs::from_slice(&[address]),
            offset,
            space: None,
            via: None,
        };
        self.derive(Key::Load(cell, address, offset), info, |dst| Step::Load {
            dst,
            cell,
            from,
        })
    }

    pub fn op_with(&mut self, op: Op, ty: Type, a: Reg, bits: u64) -> Reg {
        let is_mask = self.plan.reg(a).wide && op.info().operands[1] == op.info().operands[0];
        let constant = if is_mask {
            self.constant_mask(bits.into())
        } else {
            self.constant(op.info().operands[1].resolve(ty), bits)
        };
        self.op(op, ty, &[a, constant])
    }

    pub fn op(&mut self, op: Op, ty: Type, args: &[Reg]) -> Reg {
        let mut args = padded(args);
        if op.is_commutative() && self.bits(args[0]).is_some() {
            args = [args[1], args[0], args[1]];
        }
        let result = op.result_type(ty);
        let infos = args.map(|arg| self.plan.reg(arg));
        let wide = infos.iter().any(|info| info.wide);
        let is_int = !ty.is_float();
        match (op, args.map(|arg| self.bits(arg))) {
            (_, [Some(a), Some(b), Some(c)]) if !wide => {
                return self.constant(result, op.eval(ty, [a, b, c].map(|x| x as u64)));
            }
            (Op::Eq, [Some(a), Some(b), _]) if is_int => {
                return self.constant(Bool, (a == b).into());
            }
            (Op::Select, [Some(cond), ..]) => return args[if cond != 0 { 1 } else { 2 }],
            (Op::Add | Op::Sub | Op::Or | Op::Xor | Op::Shl | Op::Shr, [_, Some(0), _])
                if is_int =>
            {
                return args[0];
            }
            (Op::And, [_, Some(0), _]) => return args[1],
            (Op::And, [_, Some(1), _]) if ty == Bool => return args[0],
            (Op::Mul, [_, Some(factor), _]) if is_int && factor.is_power_of_two() => {
                return self.op_with(Op::Shl, ty, args[0], factor.trailing_zeros().into());
            }
            _ => {}
        }
        let level = infos
            .iter()
            .map(|info| info.level)
            .fold(Level::Launch, Level::max);
        let wide = wide && op.info().result == wavejit_ir::Operand::Same && op != Op::Ctz;
        let info = RegInfo {
            ty: result,
            wide,
            level,
            home: Home::Local,
        };
        self.derive(Key::Pure(op, ty, args), info, |dst| Step::Pure {
            dst,
            op,
            ty,
            args,
        })
    }

    /// An integer as a mask.
    pub fn mask_from(&mut self, bits: Reg) -> Reg {
        if !self.has_wide_masks() {
            return bits;
        }
        let mask = self.new_mask();
        self.push(Step::Move {
            dst: mask,
            src: bits,
        });
        mask
    }

    /// The lanes of both masks. Masks have no bits past the last lane.
    pub fn both(&mut self, a: Reg, b: Reg) -> Reg {
        let all = self.all_lanes();
        match () {
            _ if a == all || a == b => b,
            _ if b == all => a,
            _ => self.op(Op::And, U64, &[a, b]),
        }
    }
}
