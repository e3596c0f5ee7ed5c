//! Gives each value that may be undefined a *shadow*, which ordinary instructions compute beside it.
//!
//! Compilers widen, hoist and copy loads, and leave registers half written. So in machine code
//! neither a load nor a register's first read proves anything. As in MemorySanitizer, the bug is
//! the *use*: a branch, an address, or a store to a buffer.
//!
//! ```text
//! a = load tile[i]            a, a' = load tile[i]
//! b = add a, 1                b = add a, 1;  b' = a' as computed
//! if b < n { ... }            if b' { use };  if b < n { ... }
//! ```
//!
//! This file walks the kernel and carries shadows along its jumps. `rules` has the shadow of each
//! operation, and `reach` finds the values that need one. What happens at memory and at a use is
//! up to the [`Client`].

mod matrix;
mod reach;
mod rules;
pub mod tag;

use crate::*;
use reach::Reach;

/// What is undefined in one value. In each lane, `tag` is 0 exactly when `bits` is.
#[derive(Clone, Copy)]
pub struct Shadow {
    /// As wide as the value, with a 1 for each undefined bit.
    pub bits: Value,
    /// A `u32` that says where those came from; see [`tag`].
    pub tag: Value,
}

/// How an undefined value does harm, other than by being stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Usage {
    /// It decides a branch.
    Branch,
    /// It decides one whose arms only compute.
    Detour(Detour),
    /// It decides an address.
    Address,
    /// It decides that of a load whose value has a shadow. Like a detour, that only chooses a value.
    LoadAddress,
}

/// Whoever wants to know of undefined values. Its methods write their own instructions.
pub trait Client {
    /// Whether a load or an atomic update at `access` can give an undefined value.
    fn may_load_undefined(&self, kernel: &Kernel, access: &Access) -> bool;

    /// Comes just before an access, with the shadow of what it stores. Gives that of its result.
    fn access(&mut self, out: &mut Writer, inst: &Inst, stored: Option<Shadow>) -> Option<Shadow>;

    /// Comes just before a value is used that is undefined in the lanes where `tag` is not 0.
    fn used(&mut self, out: &mut Writer, usage: Usage, tag: Value);
}

/// Adds the shadows, and removes every [`Query::Undefined`] and the marks about branches.
pub fn follow(kernel: &mut Kernel, client: &mut impl Client) {
    let reach = Reach::of(kernel, |access| client.may_load_undefined(kernel, access));
    let mut body = Region {
        insts: std::mem::take(&mut kernel.body.insts),
        exit: kernel.body.exit.clone(),
    };

    let mut follower = Follower {
        shadows: vec![None; kernel.types.len()],
        constants: vec![None; kernel.types.len()],
        out: Writer::new(kernel, Loc::default()),
        reach,
        detour: None,
    };
    follower.region(&mut body, client);

    kernel.body = body;
    prune(kernel, Prune::Everything);
}

struct Follower<'k> {
    out: Writer<'k>,
    reach: Reach,
    /// For each of the original values. One that is surely defined has none.
    shadows: Vec<Option<Shadow>>,
    /// The bits of each original value that is a constant, at least in the lanes that wrote it last.
    constants: Vec<Option<u64>>,
    /// The offset of the latest instruction with [`Mark::Detour`], and its kind.
    detour: Option<(Option<u64>, Detour)>,
}

impl Follower<'_> {
    fn shadow(&self, value: Value) -> Option<Shadow> {
        self.shadows[value.index()]
    }

    /// The type of a value's [`Shadow::bits`].
    fn bits_type(&self, value: Value) -> Type {
        self.out.kernel.type_of(value).unsigned()
    }

    /// A value's shadow, which is zeros if it is surely defined.
    fn shadow_or_zeros(&mut self, value: Value) -> Shadow {
        self.shadow(value).unwrap_or_else(|| Shadow {
            bits: self.out.constant(self.bits_type(value), 0),
            tag: self.out.constant(Type::U32, 0),
        })
    }

    fn region(&mut self, region: &mut Region, client: &mut impl Client) {
        let outer = std::mem::take(&mut self.out.insts);
        for inst in std::mem::take(&mut region.insts) {
            self.out.loc = inst.loc;
            self.inst(inst, client);
        }

        let receivers = self.reach.receivers_of(&region.exit).to_vec();
        if let Exit::Break(_, args) | Exit::Continue(_, args) = &mut region.exit {
            self.pass_shadows(args, &receivers);
        }
        region.insts = std::mem::replace(&mut self.out.insts, outer);
    }

    /// Adds to `args` the shadows that their `receivers` expect.
    fn pass_shadows(&mut self, args: &mut Vec<Value>, receivers: &[Value]) {
        for (position, &receiver) in receivers.iter().enumerate() {
            if self.reach.may_be_undefined(receiver) {
                let Shadow { bits, tag } = self.shadow_or_zeros(args[position]);
                args.extend([bits, tag]);
            }
        }
    }

    /// Makes the shadows of values that jumps define, in the order of [`Self::pass_shadows`].
    fn receive_shadows(&mut self, receivers: &[Value]) -> Vec<Value> {
        let mut added = Vec::new();
        for &receiver in receivers {
            if self.reach.may_be_undefined(receiver) {
                let bits = self.out.kernel.new_value(self.bits_type(receiver));
                let tag = self.out.kernel.new_value(Type::U32);
                self.shadows[receiver.index()] = Some(Shadow { bits, tag });
                added.extend([bits, tag]);
            }
        }
        added
    }

    /// What kind of branch the current instruction is.
    fn branch(&self) -> Usage {
        let offset = self.out.kernel.place(self.out.loc).offset;
        match self.detour {
            Some((marked, detour)) if marked == offset => Usage::Detour(detour),
            _ => Usage::Branch,
        }
    }

    /// What kind of use it is to decide where an access aims.
    fn aiming(&self, access: &Access, kind: AccessKind, client: &impl Client) -> Usage {
        match kind == AccessKind::Read && client.may_load_undefined(self.out.kernel, access) {
            true => Usage::LoadAddress,
            false => Usage::Address,
        }
    }

    fn judge(&mut self, usage: Usage, value: Value, client: &mut impl Client) {
        // The shadows of what such lanes compute take this one on.
        if usage == Usage::Detour(Detour::OfLanes) {
            return;
        }
        if let Some(shadow) = self.shadow(value) {
            client.used(&mut self.out, usage, shadow.tag);
        }
    }

    fn inst(&mut self, mut inst: Inst, client: &mut impl Client) {
        let result = inst.results.first().copied();
        let shadow = match &inst.kind {
            &InstKind::Mark(Mark::Decides, Some(lanes)) => {
                // One finding is enough: all that EXEC goes on to choose counts as defined.
                self.judge(self.branch(), lanes, client);
                self.shadows[lanes.index()] = None;
                return;
            }
            &InstKind::Mark(Mark::Detour(detour), _) => {
                self.detour = Some((self.out.kernel.place(inst.loc).offset, detour));
                return;
            }
            InstKind::If { .. } | InstKind::Block { .. } | InstKind::Loop { .. } => {
                return self.construct(inst, client);
            }
            InstKind::Matrix { product, args } => {
                self.matrix(product, args, &inst.results);
                return self.out.insts.push(inst);
            }
            InstKind::Query(Query::Undefined(_)) => {
                inst.kind = InstKind::Const(0);
                Some(Shadow {
                    bits: self.out.constant(Type::U32, u64::MAX),
                    tag: self
                        .out
                        .constant(Type::U32, tag::of_register(inst.loc).into()),
                })
            }
            &InstKind::Const(bits) => {
                self.constants[inst.results[0].index()] = Some(bits);
                None
            }
            InstKind::Pure { op, ty, args } => {
                self.constants[inst.results[0].index()] = self.fold(*op, *ty, args);
                self.pure(*op, *ty, args)
            }
            InstKind::Wave { op, ty, args } => self.wave(*op, *ty, args),
            InstKind::Load(_) | InstKind::Store(..) | InstKind::Atomic { .. } => {
                self.access(&inst, client)
            }
            _ => None,
        };

        if let Some(result) = result {
            self.shadows[result.index()] = shadow;
        }
        self.out.insts.push(inst);
    }

    /// See [`Self::constants`]. They only choose between rules, so a wrong one does little harm.
    fn fold(&self, op: Op, ty: Type, args: &[Value]) -> Option<u64> {
        // Lifted code writes a vector register in the first arm of a select.
        if op == Op::Select {
            return self.constants[args[1].index()];
        }
        let mut bits = [0; 3];
        for (bits, arg) in bits.iter_mut().zip(args) {
            *bits = self.constants[arg.index()]?;
        }
        Some(op.eval(ty, bits))
    }

    fn construct(&mut self, mut inst: Inst, client: &mut impl Client) {
        match &mut inst.kind {
            InstKind::If { cond, then, .. } => {
                // The branches within a memory instruction only choose where it aims.
                let own = then.insts.iter().filter(|inner| inner.loc == inst.loc);
                let mut accesses = own.filter_map(|inner| inner.kind.access());
                let usage = match (self.branch(), accesses.next_back()) {
                    (Usage::Branch, Some((access, kind))) => self.aiming(access, kind, client),
                    (usage, _) => usage,
                };
                self.judge(usage, *cond, client);
            }
            InstKind::Loop { params, init, .. } => {
                self.pass_shadows(init, params);
                let added = self.receive_shadows(params);
                params.extend(added);
            }
            _ => {}
        }

        for region in inst.kind.regions_mut() {
            self.region(region, client);
        }
        let added = self.receive_shadows(&inst.results);
        inst.results.extend(added);
        self.out.insts.push(inst);
    }

    fn access(&mut self, inst: &Inst, client: &mut impl Client) -> Option<Shadow> {
        let (access, kind) = inst.kind.access()?;
        let parts = access.base.into_iter();
        let parts: Args = parts.chain(access.index.map(|(index, _)| index)).collect();
        if let Some(tag) = self.merged_tag(&parts) {
            let usage = self.aiming(access, kind, client);
            client.used(&mut self.out, usage, tag);
        }

        let stored = match inst.kind {
            InstKind::Store(_, value)
            | InstKind::Atomic {
                op: AtomicOp::Swap | AtomicOp::CompareSwap,
                value,
                ..
            } => self.shadow(value),
            InstKind::Atomic { value, .. } => self.computed(self.bits_type(value), &[value]),
            _ => None,
        };
        client.access(&mut self.out, inst, stored)
    }
}
