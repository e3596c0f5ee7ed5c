//! Puts the screen's probes into an optimised kernel.
//!
//! ```text
//!                                 probe tile[i]: reads 0..8 and 64..68
//! a = load tile[i]                a = load tile[i]
//! b = load tile[i + 4]            b = load tile[i + 4]
//! c = load tile[i + 64]           c = load tile[i + 64]
//! ```
//!
//! A probe comes before the first access of its *bunch*. A bunch ends at any control flow, so its
//! lanes make all of its accesses unless they fault. It also ends at an access of another kind to
//! the same memory, so the observer hears of reads and writes in their true order.
//!
//! Plain stores of various values make a bunch only if they are at one place. So most have a probe
//! of their own, which can show the value to an observer that sees it go where another has gone.

use super::phases::find_uncontested;
use super::roots::Roots;
use super::traffic::Traffic;
use super::{Accesses, Event, Launch, Piece, Probes};
use crate::*;

/// The furthest that an access may be from the first of its bunch.
const MAX_DISTANCE: u64 = 1 << 28;
/// The most bunches that are open at once, which bounds the search for one.
const MAX_OPEN: usize = 32;

/// What the accesses of a bunch have in common.
#[derive(Clone, Copy, PartialEq)]
struct Stem {
    space: Space,
    kind: AccessKind,
    is_atomic: bool,
    /// See [`Accesses::alignment`].
    alignment: u64,
    /// That of a plain store.
    loc: Option<Loc>,
    base: Option<Value>,
    index: Option<(Value, Type)>,
    scale: u32,
}

struct Bunch {
    stem: Stem,
    /// What its first access adds to the stem.
    offset: i64,
    site: usize,
}

struct Prober<'a> {
    probes: &'a mut Probes,
    roots: Roots,
    traffic: Traffic,
    /// For each value that is another plus a constant: that one, and the constant.
    sums: Vec<Option<(Value, i64)>>,
    is_used: Vec<bool>,
    /// Whether the wave has signalled at a barrier, and is yet to wait.
    has_arrived: bool,
}

/// Adds to `kernel` the probes for `launch`, and to `probes` what they stand for.
pub fn add_probes(kernel: &mut Kernel, launch: &impl Launch, probes: &mut Probes) {
    let roots = Roots::of(kernel, launch);
    let mut is_used = vec![false; kernel.types.len()];
    kernel.body.each_exit(&mut |exit| {
        for arg in exit.args() {
            is_used[arg.index()] = true;
        }
    });
    kernel.body.each_inst(&mut |inst| {
        inst.kind.each_operand(|arg| is_used[arg.index()] = true);
    });

    let first_event = probes.events.len();
    let mut prober = Prober {
        traffic: Traffic::of(kernel, &roots, launch, probes),
        probes,
        roots,
        sums: vec![None; kernel.types.len()],
        is_used,
        has_arrived: false,
    };
    let insts = std::mem::take(&mut kernel.body.insts);
    kernel.body.insts = prober.with_probes(kernel, insts);

    for event in &mut probes.events[first_event..] {
        if let Event::Accesses(accesses) = event {
            join_pieces(&mut accesses.pieces);
        }
    }
    find_uncontested(kernel, probes);
}

fn join_pieces(pieces: &mut Vec<Piece>) {
    pieces.sort_by_key(|piece| piece.offset);
    pieces.dedup_by(|next, kept| {
        let distance = next.offset.abs_diff(kept.offset);
        let touches = distance <= kept.bytes;
        if touches {
            kept.bytes = kept.bytes.max(distance + next.bytes);
        }
        touches
    });
}

impl Prober<'_> {
    fn with_probes(&mut self, kernel: &mut Kernel, insts: Vec<Inst>) -> Vec<Inst> {
        let mut out = Writer::new(kernel, Loc::default());
        let mut open = Vec::new();

        for mut inst in insts {
            out.loc = inst.loc;
            for region in inst.kind.regions_mut() {
                open.clear();
                region.insts = self.with_probes(out.kernel, std::mem::take(&mut region.insts));
            }

            match inst.kind {
                InstKind::Pure {
                    op: Op::Add,
                    ty,
                    ref args,
                } if ty.is_int() => self.note_sum(inst.results[0], ty, args),
                InstKind::Barrier(Barrier::Arrive) => self.has_arrived = true,
                InstKind::Barrier(_) => {
                    open.clear();
                    self.barrier(&mut out);
                    continue;
                }
                _ => self.access(&mut out, &inst, &mut open),
            }
            out.insts.push(inst);
        }

        // What follows on this path is not what follows in the text.
        self.probes.splits_barriers |= self.has_arrived;
        out.insts
    }

    /// Machine code may wait at different barriers, which is a finding. As a whole barrier it
    /// faults instead.
    fn barrier(&mut self, out: &mut Writer) {
        self.has_arrived = false;
        out.effect(InstKind::Barrier(Barrier::Whole));

        let site = self.probes.events.len() as u32;
        self.probes.events.push(Event::Resume);
        let wave = out.define(Type::U32, InstKind::Query(Query::WaveId));
        let is_first = out.op_with(Op::Eq, Type::U32, wave, 0);
        out.when(is_first, |out| {
            out.effect(InstKind::Probe {
                site,
                access: None,
                value: None,
            });
        });
    }

    fn note_sum(&mut self, sum: Value, ty: Type, args: &[Value]) {
        for (term, other) in [(args[0], args[1]), (args[1], args[0])] {
            if let Some(bits) = self.roots.constants[other.index()] {
                let (stem, before) = self.split(term);
                let added = ty.signed().int_value(bits) as i64;
                self.sums[sum.index()] = Some((stem, before.wrapping_add(added)));
            }
        }
    }

    /// A value as another plus a constant.
    fn split(&self, value: Value) -> (Value, i64) {
        self.sums[value.index()].unwrap_or((value, 0))
    }

    /// An address as a stem plus an offset. That is wrong by a multiple of 4 GiB where a sum wraps in
    /// 32 bits, so the observer doubts any buffer that is long enough for both to lie in it.
    fn stem(&self, access: &Access, kind: AccessKind) -> (Stem, i64) {
        let mut offset = 0i64;
        let mut peel = |value: Value, ty: Type, scale: u32| {
            let (stem, added) = match self.roots.constants[value.index()] {
                Some(bits) => (None, ty.int_value(bits) as i64),
                None => {
                    let (stem, added) = self.split(value);
                    (Some(stem), added)
                }
            };
            offset = offset.wrapping_add(added.wrapping_mul(scale.into()));
            stem
        };

        let base = access.base.and_then(|base| peel(base, Type::U64, 1));
        let index = access.index;
        let index = index.and_then(|(index, ty)| Some((peel(index, ty, access.scale)?, ty)));
        let stem = Stem {
            space: access.space,
            kind,
            is_atomic: access.sync.is_some(),
            alignment: 1,
            loc: None,
            base,
            index,
            scale: access.scale,
        };
        (stem, offset)
    }

    fn access(&mut self, out: &mut Writer, inst: &Inst, open: &mut Vec<Bunch>) {
        let Some((access, kind)) = inst.kind.access() else {
            return;
        };
        let is_global = access.space == Space::Global;
        let root = self.roots.of_access(access).filter(|_| is_global);
        let is_among = |roots: &[_]| root.is_some_and(|root| roots.contains(&root));
        if access.space == Space::Kernarg
            || out.kernel.is_private(access.space)
            || kind == AccessKind::Read && is_among(&self.traffic.quiet)
        {
            return;
        }

        let probes = &mut *self.probes;
        probes.splits_barriers |= self.has_arrived;
        if is_global && access.sync.is_some() {
            probes.has_atomic_reads |= kind == AccessKind::Read;
            probes.depends_on_order |=
                kind == AccessKind::Update && self.is_used[inst.results[0].index()];
        }

        let (mut stem, offset) = self.stem(access, kind);
        if kind == AccessKind::Write && is_among(&self.traffic.repeating) {
            (stem.is_atomic, stem.alignment) = (true, access.cell.size().into());
        }
        let value = match inst.kind {
            InstKind::Store(_, value) if !stem.is_atomic => Some(value),
            _ => None,
        };
        stem.loc = value.map(|_| inst.loc);

        open.retain(|bunch| bunch.stem.space != stem.space || bunch.stem.kind == kind);
        let is_near = |bunch: &Bunch| {
            let distance = offset.wrapping_sub(bunch.offset).unsigned_abs();
            bunch.stem == stem
                && distance <= MAX_DISTANCE
                && distance.is_multiple_of(stem.alignment)
        };
        let position = open.iter().position(is_near).unwrap_or_else(|| {
            if open.len() == MAX_OPEN {
                open.remove(0);
            }
            let site = self.start_bunch(out, access, stem, value);
            open.push(Bunch { stem, offset, site });
            open.len() - 1
        });

        let bunch = &open[position];
        if let Event::Accesses(accesses) = &mut self.probes.events[bunch.site] {
            accesses.stored = accesses.stored.filter(|_| accesses.pieces.is_empty());
            accesses.pieces.push(Piece {
                offset: offset.wrapping_sub(bunch.offset),
                bytes: access.cell.size().into(),
            });
        }
    }

    /// Writes the probe of a bunch with no pieces yet, and gives its number.
    fn start_bunch(
        &mut self,
        out: &mut Writer,
        first: &Access,
        stem: Stem,
        value: Option<Value>,
    ) -> usize {
        let sets_flag = stem.is_atomic && stem.kind == AccessKind::Write;
        let site = self.probes.events.len();
        self.probes.events.push(Event::Accesses(Accesses {
            space: stem.space,
            kind: if sets_flag {
                AccessKind::Update
            } else {
                stem.kind
            },
            sets_flag,
            is_uncontested: false,
            alignment: stem.alignment,
            stored: value.map(|_| first.cell),
            pieces: Vec::new(),
            loc: out.loc,
        }));
        out.effect(InstKind::Probe {
            site: site as u32,
            access: Some(*first),
            value,
        });
        site
    }
}
