//! The SSA form that the builder makes of variables, and its limits.

use std::sync::Arc;
use wavejit_ir::limits::{MAX_DEPTH, MAX_GROUP_BYTES};
use wavejit_ir::*;

/// Makes `var` needed.
fn keep(b: &mut Builder, var: Var) {
    let value = b.get(var);
    b.store(Access::at(Space::Global, Cell::U64, value), value);
}

fn assign(b: &mut Builder, var: Var, bits: u64) {
    let value = b.constant(Type::U64, bits);
    b.set(var, value);
}

fn construct(kernel: &Kernel) -> &Inst {
    kernel
        .body
        .insts
        .iter()
        .find(|inst| inst.kind.label().is_some())
        .unwrap()
}

fn constants(kernel: &Kernel, values: &[Value]) -> Vec<u64> {
    let mut found = vec![None; kernel.types.len()];
    kernel.body.each_inst(&mut |inst| {
        if let InstKind::Const(bits) = inst.kind {
            found[inst.results[0].index()] = Some(bits);
        }
    });
    values
        .iter()
        .map(|value| found[value.index()].unwrap())
        .collect()
}

#[test]
fn a_branch_yields_the_variables_that_it_changes_and_that_are_needed() {
    let mut b = Builder::new("k");
    let [changed, unread, unchanged] = [(); 3].map(|()| b.var(Type::U64));
    let condition = b.query(Query::LaneExists);
    b.begin_if(condition);
    assign(&mut b, changed, 5);
    assign(&mut b, unread, 6);
    b.end();
    keep(&mut b, changed);
    keep(&mut b, unchanged);
    let kernel = b.finish(Arc::default()).unwrap();
    let yields = construct(&kernel)
        .kind
        .regions()
        .map(|arm| constants(&kernel, arm.exit.args()));
    assert_eq!(yields.collect::<Vec<_>>(), [[5], [0]]);
}

#[test]
fn a_loop_carries_a_variable_that_is_read_before_it_is_assigned() {
    let mut b = Builder::new("k");
    let var = b.var(Type::U64);
    assign(&mut b, var, 1);
    b.begin_loop();
    keep(&mut b, var);
    b.begin_block();
    assign(&mut b, var, 2);
    b.end();
    b.end();
    let kernel = b.finish(Arc::default()).unwrap();
    let InstKind::Loop { init, body, .. } = &construct(&kernel).kind else {
        panic!("no loop")
    };
    assert_eq!(constants(&kernel, init), [1]);
    assert_eq!(body.exit.args(), &body.insts.last().unwrap().results[..]);
}

#[test]
fn statements_after_a_jump_are_dropped() {
    let mut b = Builder::new("k");
    let var = b.var(Type::U64);
    let label = b.begin_block();
    assign(&mut b, var, 1);
    b.break_to(label);
    assign(&mut b, var, 2);
    keep(&mut b, var);
    b.end();
    keep(&mut b, var);
    let kernel = b.finish(Arc::default()).unwrap();
    let body = construct(&kernel).kind.regions().next().unwrap();
    assert_eq!(
        (body.insts.len(), constants(&kernel, body.exit.args())),
        (1, vec![1])
    );
}

#[test]
fn limits_are_told_from_mistakes() {
    let finish = |opened: usize, closed: usize, bytes: u32| {
        let mut b = Builder::new("k");
        b.array(Array {
            name: "a".into(),
            sharing: Sharing::Group,
            element: Cell::U8,
            bytes,
            extent: Extent::Fixed,
        });
        (0..opened).for_each(|_| _ = b.begin_block());
        (0..closed).for_each(|_| b.end());
        b.finish(Arc::default()).map(drop)
    };
    assert_eq!(finish(MAX_DEPTH, MAX_DEPTH, MAX_GROUP_BYTES), Ok(()));
    assert!(matches!(
        finish(MAX_DEPTH + 1, MAX_DEPTH + 1, 0),
        Err(VerifyError::Limit(_))
    ));
    assert!(matches!(
        finish(0, 0, MAX_GROUP_BYTES + 1),
        Err(VerifyError::Limit(_))
    ));
    assert!(matches!(finish(1, 0, 0), Err(VerifyError::Malformed(_))));
    assert!(matches!(finish(0, 1, 0), Err(VerifyError::Malformed(_))));
}
