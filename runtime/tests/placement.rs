//! A buffer is checked to the byte wherever it lies: every shape of access, on both engines.

use std::sync::Arc;
use wavejit_ir::{Geometry, Source};
use wavejit_memory::{Allocation, Buffer, Memory};
use wavejit_runtime::{Argument, Control, Engine, Executable, Launch, Request, Workers};

const ITEMS: u32 = 64;

/// Each kernel adds 1 to elements `by` to `by + 63` of `x`, in a way of its own.
const KERNELS: &str = "sfir 2
kernel contiguous(x: *u32, by: i32) {
  id = global_id x
  i = to_i32 id
  i = add i, by
  v = load x[i]
  v = add v, 1
  store x[i], v
}
kernel scattered(x: *u32, by: i32) {
  id = global_id x
  id = xor id, 21
  i = to_i32 id
  i = add i, by
  v = load x[i]
  v = add v, 1
  store x[i], v
}
kernel whole_addresses(x: *u32, by: i32) {
  id = global_id x
  id = xor id, 21
  i = to_i64 id
  wide = to_i64 by
  i = add i, wide
  i = min i, 1000
  v = load x[i]
  v = add v, 1
  store x[i], v
}
kernel atomic(x: *u32, by: i32) {
  id = global_id x
  i = to_i32 id
  i = add i, by
  atomic_add x[i], 1
}
";

fn runs(executable: &Executable, memory: &Memory, x: &Buffer, by: i32) -> bool {
    let request = Request {
        geometry: Geometry {
            grid: [ITEMS, 1, 1],
            workgroup: [ITEMS, 1, 1],
            offset: [0; 3],
            dimensions: 1,
            wave_size: 32,
        },
        group_bytes: 0,
    };
    let by = Argument::Scalar(wavejit_ir::Cell::I32, u64::from(by as u32));
    let arguments = [Argument::Address(x.address()), by];
    let launch = Launch::new(executable, request, &arguments, memory).unwrap();
    let workers = Workers::new(Some(1)).unwrap();
    executable
        .run(launch, &workers, &mut Control::default())
        .is_ok()
}

#[test]
fn bounds_are_exact_wherever_a_buffer_starts() {
    let memory = Memory::default();
    let bytes = u64::from(ITEMS) * 4;
    let at = |address| memory.map_at(address, Allocation::zeroed(bytes).unwrap().into(), 0);

    let mut host = vec![0u32; ITEMS as usize + 2];
    let second = host[1..].as_mut_ptr().cast();
    // SAFETY: the owner keeps the words alive, and nothing reads them through it.
    let borrowed = unsafe { Allocation::borrowed(second, bytes, Box::new(host)) };

    let buffers = [
        // Across a multiple of 2^32.
        at((9 << 36) + (1 << 32) - 128).unwrap(),
        // In the middle of a window of small slots.
        at((1800 << 36) + (77 << 24) + (1 << 23) + 64).unwrap(),
        memory.map(borrowed.unwrap().into(), 0).unwrap(),
    ];

    let source = Source::new("placement.sfir", KERNELS);
    let kernels = wavejit_frontends::text::parse(source.into()).unwrap();
    for kernel in kernels.into_iter().map(Arc::new) {
        for engine in [Engine::Jit(Default::default()), Engine::Interpreter] {
            let executable = Executable::new(kernel.clone(), &engine);
            for x in &buffers {
                assert!(!runs(&executable, &memory, x, -1), "{}", kernel.name);
                assert!(!runs(&executable, &memory, x, 1), "{}", kernel.name);

                let mut after = vec![0; bytes as usize];
                x.allocation().write(0, &after);
                assert!(runs(&executable, &memory, x, 0), "{}", kernel.name);
                x.allocation().read(0, &mut after);
                assert_eq!(after, 1u32.to_le_bytes().repeat(ITEMS as usize));
            }
        }
    }
}
