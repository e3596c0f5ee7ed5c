//! Appends blocks, variables and steps to a plan.
//!
//! The builder's other methods are in `scalar_ops`, `lane_ops` and `lane_loop`.

use super::lane_ops::LaneKey;
use super::scalar_ops::{Recipe, ScalarKey};
use super::*;
use crate::context::{self, CACHE_LINE, frame};
use rustc_hash::{FxHashMap, FxHashSet};
use wavejit_ir::{Op, Type::*};

/// Longer blocks are cut, so that functions can be.
const MAX_BLOCK_STEPS: usize = 400;

pub struct Builder<'a> {
    pub plan: Plan,
    pub switches: &'a Switches,
    /// The number of the kernel's loops around the current block.
    pub depth: u32,
    /// Changes whenever a value read from memory may be out of date, or a new block starts.
    pub epoch: u32,
    pub(super) current: BlockId,
    /// The registers that any block may use: constants, fields, and what the preambles compute.
    pub(super) everywhere: FxHashMap<ScalarKey, Reg>,
    /// What the current block has computed since it last overwrote a variable.
    pub(super) scalars_in_block: FxHashMap<ScalarKey, Reg>,
    /// How each result of a scalar operation was made.
    pub(super) recipes: FxHashMap<Reg, Recipe>,
    /// The registers that have been assigned to, and so may change again.
    pub(super) variables: FxHashSet<Reg>,
    pub(super) lanes_in_block: FxHashMap<LaneKey, Slot>,
    pub(super) tables: FxHashMap<Box<[u32]>, Slot>,
}

impl<'a> Builder<'a> {
    /// Starts in the block after the preambles. The context's arrays end at `context_bytes`.
    pub fn new(variant: Variant, context_bytes: u32, switches: &'a Switches) -> Self {
        let input = |level| RegInfo {
            is_input: true,
            ..RegInfo::new(U64, level)
        };
        // These are `Reg::CONTEXT`, `Reg::FRAME` and `Reg::FRAME_BYTES`.
        let regs = vec![
            input(Level::Launch),
            RegInfo::new(U64, Level::Driver),
            input(Level::Driver),
        ];
        let plan = Plan {
            variant,
            regs,
            slots: Vec::new(),
            blocks: Vec::new(),
            checks: Vec::new(),
            order: Vec::new(),
            loops: Vec::new(),
            context_bytes: context_bytes.next_multiple_of(CACHE_LINE),
            frame_bytes: frame::fields_end(&variant),
            tables: Vec::new(),
        };

        let mut builder = Self {
            plan,
            switches,
            depth: 0,
            epoch: 0,
            current: BlockId::ENTRY,
            everywhere: FxHashMap::default(),
            scalars_in_block: FxHashMap::default(),
            recipes: FxHashMap::default(),
            variables: FxHashSet::default(),
            lanes_in_block: FxHashMap::default(),
            tables: FxHashMap::default(),
        };
        builder.add_preambles();
        builder
    }

    /// The same builder, for as long as `switches` lives.
    pub fn with_switches(self, switches: &Switches) -> Builder<'_> {
        Builder {
            plan: self.plan,
            switches,
            depth: self.depth,
            epoch: self.epoch,
            current: self.current,
            everywhere: self.everywhere,
            scalars_in_block: self.scalars_in_block,
            recipes: self.recipes,
            variables: self.variables,
            lanes_in_block: self.lanes_in_block,
            tables: self.tables,
        }
    }

    fn add_preambles(&mut self) {
        let entry = self.new_block();
        let launch = self.new_block();
        let workgroup = self.new_block();
        debug_assert_eq!(launch, BlockId::LAUNCH_PREAMBLE);
        debug_assert_eq!(workgroup, BlockId::WORKGROUP_PREAMBLE);

        self.start(entry);
        let is_fresh = self.field(context::FRESH, U32, Level::Driver);
        self.end(Exit::Branch(is_fresh, launch, workgroup));

        self.start(launch);
        self.end(Exit::Jump(workgroup));

        self.start(workgroup);
        self.continue_in_new_block();
    }

    /// A block that has no place in program order until it is started.
    pub fn new_block(&mut self) -> BlockId {
        self.plan.blocks.push(Block {
            steps: Vec::new(),
            exit: Exit::Return,
            depth: 0,
            cold: false,
            resumes: false,
            part: 0,
        });
        BlockId(self.plan.blocks.len() as u32 - 1)
    }

    /// Makes `block` the next in program order, and the current one.
    pub fn start(&mut self, block: BlockId) -> &mut Block {
        self.current = block;
        self.epoch += 1;
        self.forget();
        self.plan.order.push(block);

        let block = self.plan.block_mut(block);
        block.depth = self.depth;
        block
    }

    /// Ends the current block. A branch on a constant becomes a jump.
    pub fn end(&mut self, mut exit: Exit) {
        if let Exit::Branch(cond, yes, no) = exit
            && let Some([opposite, ..]) = self.operands_of(cond, Op::Not, Bool)
        {
            exit = Exit::Branch(opposite, no, yes);
        }
        if let Exit::Branch(cond, yes, no) = exit
            && let Some(bits) = self.bits(cond)
        {
            exit = Exit::Jump(if bits != 0 { yes } else { no });
        }
        self.plan.block_mut(self.current).exit = exit;
    }

    pub fn continue_in_new_block(&mut self) -> BlockId {
        let next = self.new_block();
        self.end(Exit::Jump(next));
        self.start(next);
        next
    }

    /// Goes on in a new block if `cond` is not zero, and otherwise at `other`.
    pub fn continue_if(&mut self, cond: Reg, other: BlockId) {
        if !self.always_holds(cond) {
            let next = self.new_block();
            self.end(Exit::Branch(cond, next, other));
            self.start(next);
        }
    }

    pub fn mark_cold(&mut self) {
        self.plan.block_mut(self.current).cold = true;
    }

    pub fn limit_block_size(&mut self) {
        if self.plan.block(self.current).steps.len() > MAX_BLOCK_STEPS {
            self.continue_in_new_block();
        }
    }

    /// Starts the head of a loop. Gives its block, and its position for [`Self::close_loop`].
    pub fn open_loop(&mut self) -> (BlockId, usize) {
        let head = self.continue_in_new_block();
        (head, self.plan.order.len() - 1)
    }

    /// Says that the current block is the last of the loop whose head is at `start`.
    pub fn close_loop(&mut self, start: usize) {
        self.plan.loops.push(start..=self.plan.order.len() - 1);
    }

    pub fn push(&mut self, step: Step) {
        self.plan.block_mut(self.current).steps.push(step);
    }

    /// Stops sharing earlier results. It is due whenever a variable is overwritten or a block ends.
    pub fn forget(&mut self) {
        self.scalars_in_block.clear();
        self.lanes_in_block.clear();
    }

    pub(super) fn add_reg(&mut self, info: RegInfo) -> Reg {
        self.plan.regs.push(info);
        Reg(self.plan.regs.len() as u32 - 1)
    }

    pub fn new_reg(&mut self, ty: Type, level: Level) -> Reg {
        self.add_reg(RegInfo::new(ty, level))
    }

    pub fn new_mask(&mut self) -> Reg {
        self.add_reg(RegInfo {
            wide: self.has_wide_masks(),
            ..RegInfo::new(U64, Level::Wave)
        })
    }

    pub fn has_wide_masks(&self) -> bool {
        self.plan.variant.lanes() > u64::BITS
    }

    pub fn new_slot(&mut self, ty: Type) -> Slot {
        self.new_slot_of_size(lane_bytes(ty))
    }

    /// A slot with this many bytes for each lane.
    pub fn new_slot_of_size(&mut self, size: u32) -> Slot {
        self.add_slot(SlotInfo {
            size,
            home: Home::Local,
            is_input: false,
        })
    }

    /// A slot of 32-bit values that the runner has put at `home`.
    pub fn input_slot(&mut self, home: Home) -> Slot {
        self.add_slot(SlotInfo {
            size: lane_bytes(U32),
            home,
            is_input: true,
        })
    }

    fn add_slot(&mut self, info: SlotInfo) -> Slot {
        self.plan.slots.push(info);
        Slot(self.plan.slots.len() as u32 - 1)
    }

    /// The id that the next [`Self::add_check`] gives, which the check's own pointer names.
    pub fn next_check(&self) -> CheckId {
        CheckId(self.plan.checks.len() as u32)
    }

    pub fn add_check(&mut self, check: Check) -> CheckId {
        let id = self.next_check();
        self.plan.checks.push(check);
        id
    }
}
