//! Emits a plan's work on lanes in AVX2 or AVX-512, since Cranelift's vectors stop at 128 bits.
//!
//! A *unit* is some stretches and shuffles that follow each other in a block. Each becomes one
//! function of straight-line code, which Cranelift's code calls. Control flow, checks and scalar
//! work stay there, except in an innermost loop, of which `loops` makes one unit as a whole.
//!
//! | Stage | Files | What it does |
//! |---|---|---|
//! | Find | `unit` | Cuts blocks into units, and settles how each gets its scalars |
//! | Translate | `translate`, `ops`, `memory`, `across` | Writes out each strip as `code` on values, with instructions from `forms` |
//! | Share | `repeats` | Keeps one of the instructions that are alike |
//! | Join | `logic`, `masking` | Makes one instruction of several bitwise operations, or of one and its select, and drops what is unused |
//! | Allocate | `allocate`, `registers` | Gives values their registers, and reads operands from memory where it can |
//! | Encode | `assembler`, `pool` | Makes the bytes |
//!
//! A unit follows the System V convention. It has no stack frame: scalars and spilled values go through a scratch area of the context.

mod across;
mod allocate;
mod assembler;
mod code;
mod forms;
mod logic;
mod loops;
mod masking;
mod memory;
mod ops;
mod pool;
mod registers;
mod repeats;
mod translate;
mod unit;

pub use assembler::unit_name;
pub use loops::LoopUnit;
pub use ops::has_operation;
pub use unit::{Unit, is_part_of_unit, needs_code, pieces};

use crate::context::CACHE_LINE;
use crate::options::{Optimisation, Switches};
use crate::plan::{BlockId, Plan, Step};
use crate::service::Calls;
use assembler::Assembler;
use code::{Code, Instructions};
use loops::{Pin, Spans};
use ops::Ops;
use pool::Pool;
use translate::Translator;
use unit::Scalars;
use wavejit_routines::Extension;

/// The machine code of all the units of a plan.
pub struct Units {
    /// The constants, and then the code. It may go to any multiple of a cache line.
    pub bytes: Vec<u8>,
    /// Where the code starts among those.
    pub code_offset: u32,
    by_block: Vec<BlockUnits>,
    /// The bytes of the context before the frames, the scratch area included.
    pub context_bytes: u32,
    /// The code as text, if that was asked for.
    pub listing: String,
}

/// What has been made of a block.
pub enum BlockUnits {
    /// A unit for each of its [`pieces`] that [needs code](needs_code).
    Pieces(Vec<Unit>),
    /// It is the first block of a whole loop.
    Loop(LoopUnit),
    /// It is another block of one.
    InLoop,
}

struct Emitter<'a> {
    plan: &'a Plan,
    switches: &'a Switches,
    calls: &'a mut Calls,
    extension: Extension,
    must_save: Vec<bool>,
    pool: Pool,
    assembler: Assembler,
    context_bytes: u32,
}

impl Units {
    /// Gives `None` if the plan is not for wide vectors.
    pub fn emit(
        plan: &Plan,
        switches: &Switches,
        calls: &mut Calls,
        keeps_listing: bool,
    ) -> Option<Self> {
        let extension = plan.variant.capabilities.extension?;
        let mut emitter = Emitter {
            plan,
            switches,
            calls,
            extension,
            must_save: unit::slots_to_save(plan),
            pool: Pool::default(),
            assembler: Assembler::new(extension.width(), keeps_listing),
            context_bytes: plan.context_bytes,
        };

        let no_units = |_| BlockUnits::Pieces(Vec::new());
        let mut by_block: Vec<_> = plan.blocks.iter().map(no_units).collect();
        let mut spans = None;
        for positions in loops::whole_loops(plan, switches) {
            let blocks = &plan.order[positions.clone()];
            for id in blocks {
                by_block[id.0 as usize] = BlockUnits::InLoop;
            }
            let spans = spans.get_or_insert_with(|| Spans::new(plan));
            let unit = loops::emit(&mut emitter, spans, positions);
            by_block[blocks[0].0 as usize] = BlockUnits::Loop(unit);
        }

        // Cold units go last, where they take no room in the caches.
        let mut order = plan.order.clone();
        order.sort_by_key(|&id| plan.block(id).cold);
        for id in order {
            if let BlockUnits::Pieces(units) = &mut by_block[id.0 as usize] {
                let pieces = pieces(&plan.block(id).steps).filter(|piece| needs_code(piece));
                units.extend(pieces.map(|steps| emitter.unit(steps)));
            }
        }

        let mut bytes = emitter.pool.into_bytes();
        let (code, listing) = emitter.assembler.finish(&bytes);
        let code_offset = bytes.len() as u32;
        bytes.extend(code);
        Some(Self {
            bytes,
            code_offset,
            by_block,
            context_bytes: emitter.context_bytes,
            listing,
        })
    }

    pub fn of_block(&self, block: BlockId) -> &BlockUnits {
        &self.by_block[block.0 as usize]
    }
}

impl Emitter<'_> {
    fn unit(&mut self, steps: &[Step]) -> Unit {
        let (instructions, unit) = self.translate(steps, Scalars::new(self.plan), &[]);
        let offset = self.assembler.start_function();
        self.allocate(instructions, &[]);
        self.assembler.emit(forms::RETURN, &[]);
        Unit { offset, ..unit }
    }

    /// Also gives the scalars that the instructions need, and those that they leave.
    fn translate(
        &mut self,
        steps: &[Step],
        scalars: Scalars,
        pins: &[Pin],
    ) -> (Instructions, Unit) {
        let code = Code::new(self.extension.width(), &mut self.pool);
        let ops = Ops::new(code, self.extension);
        let mut translator =
            Translator::new(self.plan, self.switches, ops, scalars, &self.must_save);
        for step in steps {
            translator.step(step);
        }

        let (mut code, scalars) = (translator.ops.code, translator.scalars);
        code.keep_last_saves(pins.iter().map(|pin| pin.address));
        if self.switches.take(Optimisation::Fuse) {
            repeats::share(&mut code);
        }
        code.select_logic();
        if code.is_avx512() && self.switches.take(Optimisation::Fuse) {
            masking::fold(&mut code);
        }

        let instructions = Instructions {
            width: code.width,
            steps: code.steps,
            values: code.values,
            scratch_end: scalars.end,
        };
        (instructions, scalars.unit)
    }

    fn allocate(&mut self, instructions: Instructions, pins: &[Pin]) {
        let spills = (instructions.scratch_end as u32).next_multiple_of(CACHE_LINE);
        let spills = unit::in_context(spills as i32).into();

        self.assembler.forget_pointer();
        let end = allocate::emit(instructions, &mut self.assembler, spills, pins);
        self.reserve(end.offset);
    }

    /// Makes the context hold the scratch area up to this byte.
    fn reserve(&mut self, end: i32) {
        self.context_bytes = self
            .context_bytes
            .max((end as u32).next_multiple_of(CACHE_LINE));
    }
}
