//! `malloc`, `free`, `new` and `delete` in kernels.

use crate::{DEVICES, each_checked, path};
use wavejit::{Buffer, Checks, Device, Engine, FaultKind, Grid, Kernel, Result};

/// The first has waves of 32, and the second of 64.
const BUILDS: [&str; 2] = ["heap-O2.bundle", "heap-O0.bundle"];

/// The kernels that work on one block for each work-item.
struct Heap {
    device: Device,
    take: Kernel,
    peek: Kernel,
    give: Kernel,
}

fn grid(items: usize) -> Grid {
    Grid::new(items, items.min(40))
}

impl Heap {
    fn new(device: &Device, object: &str) -> Self {
        let module = device.load(path(object)).unwrap();
        let [take, peek, give] = ["take", "peek", "give"].map(|name| module.kernel(name).unwrap());
        Self {
            device: device.clone(),
            take,
            peek,
            give,
        }
    }

    /// Blocks of so many `int`s.
    fn take(&self, counts: &[u64]) -> Buffer<u64> {
        let blocks = self.device.zeros::<u64>(counts.len()).unwrap();
        let args = (&blocks, &self.device.upload(counts).unwrap());
        self.take.launch(grid(counts.len()), args).unwrap();
        blocks
    }

    fn peek(&self, blocks: &Buffer<u64>, indices: &[i64]) -> Result<Vec<i32>> {
        let out = self.device.zeros::<i32>(indices.len())?;
        let args = (blocks, &self.device.upload(indices)?, &out);
        self.peek.launch(grid(indices.len()), args)?;
        out.read()
    }

    fn give(&self, blocks: &Buffer<u64>) -> Result<()> {
        self.give.launch(grid(blocks.len()), (blocks,))
    }

    /// Blocks of many sizes, small and large, keep their contents from launch to launch.
    fn round_trip(&self, items: usize) {
        let sizes = [1, 5, 6, 33, 200, 768, 769, 1025];
        let counts: Vec<u64> = sizes.into_iter().cycle().take(items).collect();
        let lasts: Vec<_> = counts.iter().map(|&count| count as i64 - 1).collect();
        let expected: Vec<_> = (0..)
            .zip(&lasts)
            .map(|(i, &last)| i + last as i32)
            .collect();

        let blocks = self.take(&counts);
        assert_eq!(self.peek(&blocks, &lasts).unwrap(), expected);
        self.give(&blocks).unwrap();
    }
}

fn assert_faults<T: std::fmt::Debug>(result: Result<T>, kind: FaultKind, words: &str) {
    let error = result.unwrap_err();
    assert_eq!(error.fault().unwrap().kind(), kind, "{error}");
    assert!(error.render().contains(words), "{}", error.render());
}

#[test]
fn blocks_last_between_launches_and_are_checked() {
    use FaultKind::{OutOfBounds, UseAfterFree};

    for device in DEVICES.iter() {
        let heap = Heap::new(device, BUILDS[0]);
        heap.round_trip(80);
        assert_eq!(heap.take(&[0, 1 << 40]).read().unwrap(), [0, 0]);

        // Bytes past a large block, and past a small one that fills its place in a slab.
        for (count, words) in [(1001, "which has 4004 bytes"), (96, "device heap")] {
            let blocks = heap.take(&[count]);
            assert_faults(heap.peek(&blocks, &[count as i64]), OutOfBounds, words);

            heap.give(&blocks).unwrap();
            assert_faults(heap.peek(&blocks, &[0]), UseAfterFree, "heap block");
            assert_faults(heap.give(&blocks), UseAfterFree, "double free");
        }

        let blocks = heap.take(&[1001]);
        assert_faults(heap.peek(&blocks, &[-1]), OutOfBounds, "offset -4");

        let foreign = device.upload(&[0, blocks.address() & !0xfff]).unwrap();
        let error = heap.give(&foreign).unwrap_err();
        assert_eq!(error.fault().unwrap().work_item(), Some([1, 0, 0]));
        assert!(error.to_string().contains("invalid free"), "{error}");
    }
}

#[test]
fn races_in_blocks_are_found() {
    let heap = Heap::new(&DEVICES[0], BUILDS[0]);
    let module = heap.device.load(path(BUILDS[0])).unwrap();
    let poke = module.kernel("poke").unwrap();

    for count in [3, 1001] {
        let blocks = heap.take(&[count]);
        for (values, races) in [([5, 5], 0), ([5, 6], 1)] {
            let values = heap.device.upload(&values).unwrap();
            let mut launch = poke.configure(Grid::groups(2, 1), (&blocks, &values));
            let findings = launch.check(&Checks::new()).unwrap();
            assert_eq!(findings.len(), races, "{findings:#?}");
            for finding in findings {
                assert_eq!(finding.kind(), FaultKind::DataRace);
                assert!(finding.render().contains("heap block"));
            }
        }
    }
}

#[test]
fn the_unoptimised_allocator_works() {
    let device = Device::builder().engine(Engine::Interpreter).build();
    Heap::new(&device.unwrap(), BUILDS[1]).round_trip(8);
}

#[test]
fn threads_share_the_heap() {
    let device = Device::builder().threads(4).build().unwrap();
    Heap::new(&device, BUILDS[0]).round_trip(800);
}

#[test]
fn new_and_delete_give_no_finding() {
    each_checked(&BUILDS[..1], "churn", |device, kernel, run| {
        let out = device.zeros::<i32>(192).unwrap();
        run(kernel.configure(Grid::groups(3, 64), (&out,)));
        let expected: Vec<_> = (0..192).map(|item| 7 * item).collect();
        assert_eq!(out.read().unwrap(), expected);
    });
}
