//! Five SFIR v1 workloads, and ways to time them on wavejit and on `softgpu-functional`. Every
//! launch that is set up here has been checked against plain Rust.

use softgpu_functional::{ExecConfig, GlobalArena, LaunchConfig, SchedulePolicy};
use std::time::{Duration, Instant};
use wavejit::{Arg, Buffer, Device, Grid, Kernel};

/// The most work-items that `softgpu-functional` allows.
pub const ITEMS: usize = 1 << 20;
const WORKGROUP: usize = 256;

/// A program, and a function from a number of work-items to its inputs and expected output.
pub struct Workload {
    pub name: &'static str,
    pub program: fn() -> String,
    data: fn(usize) -> Data,
}

struct Data {
    inputs: Vec<Vec<u32>>,
    expected: Vec<u32>,
}

pub const MAP: Workload = Workload {
    name: "map",
    program: || serde_json::to_string(&softgpu_functional::kernels::tiny_add()).unwrap(),
    data: |items| elementwise(random(items), |x| x.wrapping_add(1)),
};

pub const DIVERGENT_LOOP: Workload = Workload {
    name: "divergent_loop",
    program: || include_str!("divergent_loop.sfir.json").into(),
    data: |items| {
        elementwise(random(items), |x| {
            (0..x % 32).fold(x, |x, _| {
                x.wrapping_mul(1_664_525).wrapping_add(1_013_904_223)
            })
        })
    },
};

const BARRIER_EXCHANGE: Workload = Workload {
    name: "barrier_exchange",
    program: || include_str!("barrier_exchange.sfir.json").into(),
    data: |items| {
        let input = random(items);
        let reversed = input
            .chunks(WORKGROUP)
            .flat_map(|part| part.iter().rev().copied())
            .collect();
        Data {
            inputs: vec![input],
            expected: reversed,
        }
    },
};

const ATOMICS: Workload = Workload {
    name: "atomics",
    program: || include_str!("histogram.sfir.json").into(),
    data: |items| {
        const BINS: usize = 256;
        const INPUTS_PER_ITEM: usize = 16;

        let input = random(INPUTS_PER_ITEM * items);
        let mut bins = vec![0; BINS];
        for &x in &input {
            bins[x as usize % BINS] += 1;
        }
        Data {
            inputs: vec![input],
            expected: bins,
        }
    },
};

const GATHER: Workload = Workload {
    name: "gather",
    program: || include_str!("gather.sfir.json").into(),
    data: |items| {
        let table = random(items);
        let indices = table.iter().rev().map(|x| x % items as u32).collect();
        let mut data = elementwise(indices, |index| table[index as usize]);
        data.inputs.push(table);
        data
    },
};

pub const WORKLOADS: [Workload; 5] = [MAP, DIVERGENT_LOOP, BARRIER_EXCHANGE, ATOMICS, GATHER];

fn random(len: usize) -> Vec<u32> {
    let mut rng = fastrand::Rng::with_seed(1);
    (0..len).map(|_| rng.u32(..)).collect()
}

fn elementwise(input: Vec<u32>, function: impl Fn(u32) -> u32) -> Data {
    let expected = input.iter().copied().map(function).collect();
    Data {
        inputs: vec![input],
        expected,
    }
}

/// A workload with its buffers on a device.
pub struct OnWavejit {
    program: String,
    device: Device,
    kernel: Kernel,
    grid: Grid,
    buffers: Vec<Buffer<u32>>,
}

impl OnWavejit {
    pub fn new(workload: &Workload, device: &Device, items: usize) -> Self {
        let Data { inputs, expected } = (workload.data)(items);
        let program = (workload.program)();
        let mut buffers: Vec<_> = inputs
            .iter()
            .map(|input| device.upload(input).unwrap())
            .collect();
        buffers.push(device.zeros(expected.len()).unwrap());
        let kernel = load(device, &program);
        let grid = Grid::new(items, WORKGROUP.min(items));

        let this = Self {
            program,
            device: device.clone(),
            kernel,
            grid,
            buffers,
        };
        this.launch();
        assert!(
            this.buffers[inputs.len()].read().unwrap() == expected,
            "{} is wrong",
            workload.name
        );
        this
    }

    fn args(&self) -> wavejit::Args<'_> {
        self.buffers.iter().map(Arg::from).collect()
    }

    pub fn launch(&self) {
        self.kernel.launch(self.grid, self.args()).unwrap();
    }

    /// Reads the program again, compiles it and drops it.
    pub fn recompile(&self) {
        load(&self.device, &self.program)
            .configure(self.grid, self.args())
            .compile()
            .unwrap();
    }
}

fn load(device: &Device, program: &str) -> Kernel {
    device
        .load_bytes("workload.sfir.json", program)
        .unwrap()
        .only_kernel()
        .unwrap()
}

/// The time of one launch of [`ITEMS`] work-items on `softgpu-functional`.
pub fn time_softgpu(workload: &Workload) -> Duration {
    let program = softgpu_functional::load_program_str(&(workload.program)()).unwrap();
    let Data { inputs, expected } = (workload.data)(ITEMS);

    // Its buffers lie in one arena, the output last, and a pointer is an offset there.
    let mut bytes = Vec::new();
    let mut kernarg = Vec::new();
    for buffer in inputs.iter().chain([&vec![0; expected.len()]]) {
        kernarg.extend((bytes.len() as u64).to_le_bytes());
        bytes.extend_from_slice(bytemuck::cast_slice(buffer));
    }
    let mut arena = GlobalArena::from_bytes(bytes);
    let config = ExecConfig {
        group_bytes: program.group_bytes,
        schedule: SchedulePolicy::WaveBarrier,
        step_budget: u64::MAX,
        ..ExecConfig::from_launch(LaunchConfig {
            grid: [ITEMS as u32, 1, 1],
            workgroup: [WORKGROUP as u32, 1, 1],
        })
    };

    let start = Instant::now();
    softgpu_functional::run_with_config(&program, config, &mut arena, &kernarg).unwrap();
    let time = start.elapsed();
    assert!(
        arena.as_slice().ends_with(bytemuck::cast_slice(&expected)),
        "{} is wrong",
        workload.name
    );
    time
}
