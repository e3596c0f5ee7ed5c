//! One broken kernel for each guarantee of the verifier.

use std::sync::Arc;
use wavejit_ir::*;

const SYNC: Option<Sync> = Some(Sync {
    scope: Scope::Device,
    order: Order::Relaxed,
});

/// Builds with a `u32` and a `u64` at hand.
type Build = fn(&mut Builder, Value, Value);

fn finish(build: Build) -> Result<Kernel, VerifyError> {
    let mut b = Builder::new("k");
    let (narrow, wide) = (b.query(Query::LaneId), b.constant(Type::U64, 0));
    build(&mut b, narrow, wide);
    b.finish(Arc::default())
}

#[test]
fn an_operand_needs_only_the_right_width() {
    assert!(finish(|b, narrow, _| _ = b.op(Op::Sqrt, Type::F32, &[narrow])).is_ok());
}

#[test]
fn mistakes_are_refused() {
    let mistakes: [(&str, Build); 14] = [
        ("width", |b, narrow, wide| {
            _ = b.op(Op::Add, Type::U32, &[narrow, wide])
        }),
        ("class", |b, narrow, _| {
            _ = b.op(Op::Sqrt, Type::U32, &[narrow])
        }),
        ("operand count", |b, narrow, _| {
            _ = b.wave(WaveOp::Shuffle, Type::U32, &[narrow])
        }),
        ("dimension", |b, _, _| _ = b.query(Query::GlobalId(3))),
        ("narrow address", |b, narrow, _| {
            _ = b.load(Access::at(Space::Global, Cell::U8, narrow))
        }),
        ("unknown array", |b, _, wide| {
            _ = b.load(Access::at(Space::Array(ArrayId(0)), Cell::U8, wide))
        }),
        ("argument write", |b, _, wide| {
            b.store(Access::at(Space::Kernarg, Cell::U64, wide), wide)
        }),
        ("atomic byte", |b, narrow, wide| {
            b.atomic(
                Access {
                    sync: SYNC,
                    ..Access::at(Space::Global, Cell::U8, wide)
                },
                AtomicOp::Swap,
                narrow,
                None,
            );
        }),
        ("nothing to compare with", |b, _, wide| {
            let access = Access {
                sync: SYNC,
                ..Access::at(Space::Global, Cell::U64, wide)
            };
            b.atomic(access, AtomicOp::CompareSwap, wide, None);
        }),
        ("number as condition", |b, narrow, _| {
            b.begin_if(narrow);
            b.end();
        }),
        ("value outside its region", |b, _, _| {
            b.begin_block();
            let inner = b.query(Query::WaveId);
            b.end();
            b.op(Op::Not, Type::U32, &[inner]);
        }),
        ("closed label", |b, _, _| {
            let label = b.begin_block();
            b.end();
            b.break_to(label);
        }),
        ("continue to a block", |b, _, _| {
            let label = b.begin_block();
            b.continue_to(label);
            b.end();
        }),
        ("argument outside the block", |b, _, _| {
            b.signature.params.push(Param {
                name: "p".into(),
                offset: 0,
                size: 8,
                kind: ParamKind::Buffer(None),
            });
        }),
    ];
    for (name, build) in mistakes {
        assert!(
            matches!(finish(build), Err(VerifyError::Malformed(_))),
            "{name}"
        );
    }
}

#[test]
fn a_value_is_defined_once() {
    let mut kernel = finish(|_, _, _| {}).unwrap();
    kernel.body.insts.push(kernel.body.insts[0].clone());
    assert!(
        verify(&kernel)
            .unwrap_err()
            .to_string()
            .contains("redefined")
    );
}
