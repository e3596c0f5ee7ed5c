//! The flags that several commands share.

use super::inputs::ArgPath;
use super::number::whole_number;
use crate::{Device, DeviceBuilder, Dims, Engine, Result};
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::{Args, ValueEnum};
use std::path::PathBuf;
use std::time::Duration;
use wavejit_jit::{Target, VectorBits};

const SIZES: &str = "X[,Y[,Z]]";

const ARGUMENT_FORMS: &str = "\
One explicit argument; give them all, in order

  x.npy                 a buffer from a NumPy file
  zeros:f32:1024        a buffer of zeros; also iota, random and empty, and shapes such as 64x64
  same:0                the buffer of an earlier argument again
  f32:2.5  u32:7        a scalar; a bare 7 will do where the kernel states the type
  hex:0000803f00000040  the bytes of a vector or struct
  bytes:params.bin      the same, from a file
  group:4096            dynamic group memory
  null                  a null pointer

Data that holds pointers; quote these for the shell:

  {x.npy, u32:8}        a struct by value, laid out as in C; a buffer in it is its address
  [a.npy, b.npy]        a buffer that holds these values: here a table of two pointers
  x.npy+64              an address 64 bytes into a buffer
  nodes.npy{8=x.npy}    a buffer or bytes, with a value written at byte 8

The second value in argument 0's brackets is 0.1, as in same:0.1 and --expect 0.1=FILE.npy.

Types: i8 u8 i16 u16 i32 u32 i64 u64 f16 bf16 f32 f64, or as NumPy names them";

/// Which kernel to launch, in what shape and on what.
#[derive(Args)]
#[command(next_help_heading = "Launch", allow_negative_numbers = true)]
pub struct LaunchFlags {
    #[arg(from_global)]
    json: Option<bool>,
    /// An AMDGPU code object, an offload bundle, a HIP program or library, SFIR text or SFIR v1 JSON
    #[arg(help_heading = "Arguments")]
    pub kernel: PathBuf,
    /// The kernel, if the file has several
    #[arg(long, value_name = "NAME")]
    pub entry: Option<String>,
    /// The GPU whose code to run, as gfx942 or gfx90a:xnack- [default: the best that the file has]
    #[arg(long, value_name = "NAME")]
    gpu: Option<String>,
    /// Work-items in each dimension, as 1024, 64,64 or 64x64
    #[arg(long, value_name = SIZES, value_parser = dims, conflicts_with = "groups")]
    pub grid: Option<Dims>,
    /// Workgroups in each dimension, instead of --grid
    #[arg(long, value_name = SIZES, value_parser = dims)]
    pub groups: Option<Dims>,
    /// Work-items in a workgroup [default: the kernel's required size, else one that suits the grid]
    #[arg(long, value_name = SIZES, value_parser = dims)]
    pub workgroup: Option<Dims>,
    /// The global id of the first work-item
    #[arg(long, value_name = SIZES, value_parser = dims)]
    pub offset: Option<Dims>,
    /// Lanes in a wave, 1 to 128; SFIR only [default: 32]
    #[arg(long, value_name = "N")]
    pub wave_size: Option<u32>,
    /// Group memory beyond the kernel's own; SFIR v1 gets the larger of the two
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub group_bytes: u32,
    /// Stack for each work-item, if the kernel recurses or calls through pointers [default: 16384]
    #[arg(long, value_name = "N")]
    pub stack_bytes: Option<u32>,
    /// One explicit argument, such as x.npy, zeros:f32:1024 or u32:7; --help lists the forms
    #[arg(long = "arg", value_name = "VALUE", allow_hyphen_values = true, long_help = ARGUMENT_FORMS)]
    pub args: Vec<String>,
    /// SFIR v1's raw form: all of global memory, as bytes
    #[arg(long, value_name = "FILE", conflicts_with = "args")]
    pub arena: Option<PathBuf>,
    /// SFIR v1's raw form: the argument block, as bytes
    #[arg(long, value_name = "FILE", conflicts_with = "args")]
    pub kernarg: Option<PathBuf>,
    /// The seed of random: buffers
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    /// Run workgroups and waves on one thread, in an order that this seed gives
    #[arg(long, value_name = "N")]
    pub schedule_seed: Option<u64>,
    /// End a launch that runs this long; 0 for never
    #[arg(long, value_name = "SECONDS", default_value = "600", value_parser = seconds)]
    pub timeout: Duration,
    /// Switch an optimisation off, to bisect a wrong result
    #[arg(long, value_name = "NAME", value_parser = optimisations(), value_delimiter = ',', help_heading = "Engine")]
    disable: Vec<String>,
    /// The machine to compile for
    #[arg(
        long,
        value_enum,
        value_name = "NAME",
        default_value = "host",
        help_heading = "Engine"
    )]
    target: TargetName,
    #[command(flatten, next_help_heading = "Engine")]
    width: WidthFlag,
}

impl LaunchFlags {
    /// The settings that hold for either engine.
    pub fn device(&self) -> DeviceBuilder {
        let mut builder = Device::builder().target(match self.target {
            TargetName::Host => Target::Host,
            TargetName::NoAvx512 => Target::NoAvx512,
            TargetName::NoAvx2 => Target::NoAvx2,
            TargetName::Aarch64 => Target::Aarch64,
        });

        builder = self.width.apply(builder);
        if let Some(name) = &self.gpu {
            builder = builder.gpu(name);
        }

        // Standard output is for the JSON object alone.
        if self.json == Some(true) {
            builder = builder.on_printf(|text| crate::printf::show(std::io::stderr(), text));
        }
        for name in &self.disable {
            builder = builder.disable(name);
        }
        builder
    }
}

/// The width of the JIT's vectors.
#[derive(Args)]
pub struct WidthFlag {
    /// The width of the JIT's vectors [default: $WAVEJIT_VECTOR_BITS, else the widest that the machine has]
    #[arg(long, value_name = "BITS", value_parser = widths())]
    vector_bits: Option<u32>,
}

impl WidthFlag {
    pub fn apply(&self, builder: DeviceBuilder) -> DeviceBuilder {
        match self.vector_bits {
            Some(bits) => builder.vector_bits(bits),
            None => builder,
        }
    }

    /// The width that the flag or the environment asks of this machine, if either does.
    pub fn chosen(&self) -> Result<Option<VectorBits>> {
        crate::vector_bits::chosen(self.vector_bits, Target::Host)
    }
}

fn widths() -> impl TypedValueParser<Value = u32> {
    PossibleValuesParser::new(["128", "256", "512"]).try_map(|bits| bits.parse::<u32>())
}

fn optimisations() -> PossibleValuesParser {
    PossibleValuesParser::new(
        Device::optimisations().map(|(name, doc)| PossibleValue::new(name).help(doc)),
    )
}

#[derive(Clone, Copy, ValueEnum)]
enum TargetName {
    /// This machine
    Host,
    /// This machine, as if it had no AVX-512
    NoAvx512,
    /// This machine, as if it had no AVX or FMA
    NoAvx2,
    /// 64-bit Arm, which other machines can only inspect
    Aarch64,
}

#[derive(Clone, Copy, ValueEnum)]
enum EngineName {
    Jit,
    Interp,
}

/// How the command line spells `engine`.
pub fn engine_name(engine: Engine) -> &'static str {
    match engine {
        Engine::Jit => "jit",
        Engine::Interpreter => "interp",
    }
}

/// What runs the launch.
#[derive(Args)]
#[command(next_help_heading = "Engine")]
pub struct EngineFlags {
    /// The JIT, or the interpreter that it is tested against
    #[arg(long, value_enum, default_value = "jit")]
    engine: EngineName,
    /// The most threads to use; one is deterministic [default: all cores]
    #[arg(long, value_name = "N")]
    threads: Option<usize>,
}

impl EngineFlags {
    pub fn device(&self, launch: &LaunchFlags) -> Result<Device> {
        self.build(launch.device())
    }

    pub fn build(&self, builder: DeviceBuilder) -> Result<Device> {
        let mut builder = builder.engine(match self.engine {
            EngineName::Jit => Engine::Jit,
            EngineName::Interp => Engine::Interpreter,
        });
        if let Some(threads) = self.threads {
            builder = builder.threads(threads);
        }
        builder.build()
    }
}

/// What becomes of the buffers.
#[derive(Args)]
#[command(next_help_heading = "Results")]
pub struct ResultFlags {
    /// Compare the buffer of argument N (0 for the arena; 2.1 for one inside argument 2) with a file; a difference gives exit status 1
    #[arg(long, value_name = "N=FILE.npy", value_parser = expectation)]
    pub expect: Vec<Expectation>,
    /// Let a float differ from the expected one by this share of it, plus --atol
    #[arg(long, value_name = "X", default_value_t = 0.0, value_parser = tolerance)]
    pub rtol: f64,
    /// Let a float differ from the expected one by this much, plus --rtol's share
    #[arg(long, value_name = "X", default_value_t = 0.0, value_parser = tolerance)]
    pub atol: f64,
    /// Write each buffer to DIR/argN.npy, or the arena to DIR/arena.bin
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
}

/// One `--expect`.
#[derive(Clone)]
pub struct Expectation {
    pub path: ArgPath,
    pub file: PathBuf,
}

/// One to three numbers, as `16,16`, `16x16` or `(16, 16)`.
fn per_dimension(text: &str) -> Option<Vec<u32>> {
    let mut text = text.trim();
    for (open, close) in [('(', ')'), ('[', ']')] {
        if let Some(inner) = text
            .strip_prefix(open)
            .and_then(|rest| rest.strip_suffix(close))
        {
            // Python writes a tuple of one as `(16,)`.
            text = inner.strip_suffix(',').unwrap_or(inner);
        }
    }

    // `0x10` could be sixteen, or zero by ten.
    if text.starts_with("0x") || text.starts_with("0X") {
        return None;
    }
    let separators: &[char] = if text.contains(',') {
        &[',']
    } else {
        &['x', 'X', '×']
    };
    let numbers: Option<Vec<u32>> = text.split(separators).map(whole_number).collect();
    numbers.filter(|numbers| numbers.len() <= 3)
}

fn dims(text: &str) -> Result<Dims, String> {
    match per_dimension(text) {
        Some(sizes) => Ok(Dims::of(&sizes)),
        None => Err(format!(
            "give one to three decimal numbers up to {}, such as 1024, 64x64 or 0,16",
            u32::MAX
        )),
    }
}

pub fn work_item(text: &str) -> Result<[u32; 3], &'static str> {
    let ids = per_dimension(text)
        .ok_or("give a global id as one to three decimal numbers, such as 17 or 3,5")?;
    Ok([0, 1, 2].map(|d| ids.get(d).copied().unwrap_or(0)))
}

pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    const MALFORMED: &str = "give a number of seconds, or 0 for no timeout";
    let mut seconds: f64 = text.parse().map_err(|_| MALFORMED)?;

    // Only 0 itself means none, so a tiny time must not round to it.
    if seconds > 0.0 {
        seconds = seconds.max(1e-9);
    }
    Duration::try_from_secs_f64(seconds).map_err(|_| MALFORMED)
}

fn tolerance(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|x: &f64| x.is_finite() && *x >= 0.0)
        .ok_or("give a finite number, 0 or more")
}

fn expectation(text: &str) -> Result<Expectation, &'static str> {
    const MALFORMED: &str = "give an argument's position and a file, such as 2=expected.npy";
    let (path, file) = text.split_once('=').ok_or(MALFORMED)?;
    Ok(Expectation {
        path: path.parse().map_err(|_| MALFORMED)?,
        file: file.into(),
    })
}
