//! Every pure operation as a scalar step of a whole loop, where our own emitter makes it.
//!
//! Each round takes one row of awkward operands. Random programs reach few of these steps.

use rayon::prelude::*;
use std::sync::Arc;
use wavejit_difftest::{Arg, Case, Check, Ending, Engine, Machine, awkward};
use wavejit_ir::{Geometry, Op, Source, Type};
use wavejit_jit::{Options, VectorBits};

/// Where the operands are kept.
#[derive(Clone, Copy, Debug)]
enum Setting {
    Registers,
    /// The operand at this position is an argument, and so in memory.
    Memory(usize),
    /// The operand at this position is that constant.
    Constant(usize, &'static str),
}

/// Defines `x{position}`.
fn operand(position: usize, ty: Type, setting: Setting) -> String {
    match (setting, ty) {
        (Setting::Constant(at, text), _) if at == position => format!("x{at}: {ty} = {text}\n"),
        (Setting::Memory(at), _) if at == position => format!("x{at} = fixed\n"),
        (_, Type::Bool) => {
            format!("w{position} = load p{position}[round]\nx{position} = ne w{position}, 0\n")
        }
        _ => format!("x{position} = load p{position}[round]\n"),
    }
}

fn stored_type(ty: Type) -> Type {
    if ty == Type::Bool { Type::U32 } else { ty }
}

fn kernel(op: Op, ty: Type, types: &[Type], setting: Setting) -> String {
    let each = |text: &dyn Fn(usize) -> String| (0..types.len()).map(text).collect::<Vec<_>>();
    let params = each(&|n| format!("p{n}: *{}", stored_type(types[n]))).join(", ");
    let operands = each(&|n| operand(n, types[n], setting)).concat();
    let args = each(&|n| format!("x{n}")).join(", ");
    let mark = if op.is_stable() { "" } else { "unstable_" };
    let name = op.info().name;

    // One NaN is as good as another.
    let result = op.result_type(ty);
    let stored = match result {
        Type::Bool => "stored = to_u32 result",
        _ if result.is_float() => "is_nan = ne result, result\nstored = select is_nan, 0.0, result",
        _ => "stored = result",
    };

    let fixed = match setting {
        Setting::Memory(position) => types[position],
        _ => Type::U32,
    };
    let on_lanes = "lanes = mul lanes, lanes\nlanes = add lanes, round\n".repeat(8);

    format!(
        "sfir 2
        kernel rows(out: *{}, rest: *u32, count: u32, fixed: {fixed}, {params}) {{
          id = global_id x
          lanes = load rest[id]
          round: u32 = 0
          loop {{
            {operands}
            result = {mark}{name} {args}
            {stored}
            store out[round], stored
            {on_lanes}
            round = add round, 1
            done = eq round, count
            if done {{ break }}
          }}
          store rest[id], lanes
        }}",
        stored_type(result)
    )
}

/// Says whether the loop was a whole one.
fn compare(op: Op, ty: Type, types: &[Type], setting: Setting) -> bool {
    let text = kernel(op, ty, types, setting);
    let source = Arc::new(Source::new("rows.sfir", text.clone()));
    let kernels = wavejit_frontends::text::parse(source);
    let kernel = kernels
        .unwrap_or_else(|error| panic!("{error}\n{text}"))
        .remove(0);

    // The first two operands come in every pair.
    let first_values = awkward(types[0]).len();
    let rows = types.iter().take(2).map(|&ty| awkward(ty).len()).product();
    let column = |(position, &ty): (usize, &Type)| {
        let values = awkward(ty);
        let size = stored_type(ty).bits() as usize / 8;
        let cell = |row: usize| {
            let turn = [row, row / first_values, row + row / first_values][position];
            values[turn % values.len()]
                .to_le_bytes()
                .into_iter()
                .take(size)
        };
        Arg::Buffer((0..rows).flat_map(cell).collect())
    };

    let mut args = vec![
        Arg::Buffer(vec![0; 8 * rows]),
        Arg::Buffer((0..16u32).flat_map(u32::to_le_bytes).collect()),
        Arg::Scalar(rows as u64),
        Arg::Scalar(0x8765_4321_fedc_ba98),
    ];
    args.extend(types.iter().enumerate().map(column));
    let mut case = Case {
        kernel: Arc::new(kernel),
        geometry: Geometry {
            grid: [16, 1, 1],
            workgroup: [16, 1, 1],
            offset: [0; 3],
            dimensions: 1,
            wave_size: 16,
        },
        group_bytes: 0,
        args,
        options: Options::default(),
    };

    let expected = case.run(Engine::Interpreter);
    assert_eq!(expected.ending, Ending::Finished);
    let mut is_whole = false;
    for machine in wide_machines() {
        case.options = machine.options();
        let difference = Check::Jit.run(&case, &expected, &mut |used| {
            is_whole |= used == "whole-loops"
        });
        assert!(difference.is_none(), "{machine:?}: {difference:?}\n{text}");
    }
    is_whole
}

fn wide_machines() -> Vec<Machine> {
    let mut machines = Machine::each_width();
    machines.retain(|machine| machine.vector_bits > VectorBits::Bits128);
    machines
}

/// Those that an instruction takes as they are, and those that it does not.
fn constants(ty: Type) -> &'static [&'static str] {
    match ty {
        Type::I32 | Type::I64 => &["-7"],
        Type::U32 => &["37", "0x80000001"],
        Type::U64 => &["0x80000001", "0xfffffffffffffff9"],
        _ => &[],
    }
}

#[test]
fn every_operation_is_right_as_a_scalar_step() {
    let mut jobs = Vec::new();
    for &op in Op::ALL {
        for ty in op.info().class.types() {
            let types: Vec<_> = op
                .info()
                .operands
                .iter()
                .map(|each| each.resolve(ty))
                .collect();
            let mut settings = vec![Setting::Registers];
            for (position, &its_type) in types.iter().enumerate().filter(|_| types.len() > 1) {
                settings.extend(its_type.is_int().then_some(Setting::Memory(position)));
                let constants = constants(its_type).iter();
                settings.extend(constants.map(|text| Setting::Constant(position, text)));
            }
            jobs.extend(
                settings
                    .into_iter()
                    .map(|each| (op, ty, types.clone(), each)),
            );
        }
    }

    let is_whole =
        |(op, ty, types, setting): &&(_, _, Vec<_>, _)| compare(*op, *ty, types, *setting);
    let whole = jobs.par_iter().filter(is_whole).count();
    assert!(
        wide_machines().is_empty() || 3 * whole > 2 * jobs.len(),
        "{whole} of {}",
        jobs.len()
    );
}
