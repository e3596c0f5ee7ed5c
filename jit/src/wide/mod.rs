//! Emits a plan's work on lanes in AVX2 or AVX-512, since Cranelift's vectors stop at 128 bits.
//!
//! A *unit* is some stretches and shuffles that follow each other in a block. Each becomes one
//! function of straight-line code, which Cranelift's code calls. Control flow, checks and scalar
//! work stay there.
//!
//! | Stage | Files | What it does |
//! |---|---|---|
//! | Find | `unit` | Cuts blocks into units, and settles how each gets its scalars |
//! | Translate | `translate`, `ops`, `memory`, `across` | Writes out each strip as `code` on values, with instructions from `forms` |
//! | Join | `logic` | Makes one instruction of several bitwise operations, and drops what is unused |
//! | Allocate | `allocate`, `registers` | Gives values their registers, and reads operands from memory where it can |
//! | Encode | `assembler`, `pool` | Makes the bytes |
//!
//! A unit follows the System V convention, and uses only registers that a callee may overwrite. It
//! has no stack frame: scalars and spilled values go through a scratch area of the context.

mod across;
mod allocate;
mod assembler;
mod code;
mod forms;
mod logic;
mod memory;
mod ops;
mod pool;
mod registers;
mod translate;
mod unit;

pub use assembler::unit_name;
pub use ops::has_operation;
pub use unit::{Unit, is_part_of_unit, needs_code, pieces};

use crate::context::CACHE_LINE;
use crate::options::Switches;
use crate::plan::{BlockId, Plan, Step};
use assembler::Assembler;
use code::Code;
use ops::Ops;
use pool::Pool;
use translate::Translator;
use wavejit_routines::Extension;

/// The machine code of all the units of a plan.
pub struct Units {
    /// The constants, and then the code. It may go to any multiple of a cache line.
    pub bytes: Vec<u8>,
    /// Where the code starts among those.
    pub code_offset: u32,
    /// For each block, those of its [`pieces`] that [need code](needs_code).
    by_block: Vec<Vec<Unit>>,
    /// The bytes of the context before the frames, the scratch area included.
    pub context_bytes: u32,
    /// The code as text, if that was asked for.
    pub listing: String,
}

struct Emitter<'a> {
    plan: &'a Plan,
    switches: &'a Switches,
    extension: Extension,
    must_save: Vec<bool>,
    pool: Pool,
    assembler: Assembler,
    context_bytes: u32,
}

impl Units {
    /// Gives `None` if the plan is not for wide vectors.
    pub fn emit(plan: &Plan, switches: &Switches, keeps_listing: bool) -> Option<Self> {
        let extension = plan.variant.capabilities.extension?;
        let mut emitter = Emitter {
            plan,
            switches,
            extension,
            must_save: unit::slots_to_save(plan),
            pool: Pool::default(),
            assembler: Assembler::new(extension.width(), keeps_listing),
            context_bytes: plan.context_bytes,
        };

        // Cold units go last, where they take no room in the caches.
        let mut order = plan.order.clone();
        order.sort_by_key(|&id| plan.block(id).cold);

        let mut by_block: Vec<Vec<Unit>> = plan.blocks.iter().map(|_| Vec::new()).collect();
        for id in order {
            let units = pieces(&plan.block(id).steps).filter(|piece| needs_code(piece));
            by_block[id.0 as usize] = units.map(|steps| emitter.unit(steps)).collect();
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

    pub fn of_block(&self, block: BlockId) -> &[Unit] {
        &self.by_block[block.0 as usize]
    }
}

impl Emitter<'_> {
    fn unit(&mut self, steps: &[Step]) -> Unit {
        let code = Code::new(self.extension.width(), &mut self.pool);
        let ops = Ops::new(code, self.extension);
        let mut translator = Translator::new(self.plan, self.switches, ops, &self.must_save);
        for step in steps {
            translator.step(step);
        }

        let (mut code, scalars) = (translator.ops.code, translator.scalars);
        code.select_logic();

        let offset = self.assembler.start_function();
        let spills = (scalars.end as u32).next_multiple_of(CACHE_LINE);
        let spills = unit::in_context(spills as i32).into();
        let end = allocate::emit(code, &mut self.assembler, spills).offset as u32;
        self.assembler.emit(forms::RETURN, &[]);

        self.context_bytes = self.context_bytes.max(end.next_multiple_of(CACHE_LINE));
        Unit {
            offset,
            ..scalars.unit
        }
    }
}
