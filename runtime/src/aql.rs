//! AQL packets, as `hsa.h` lays them out: 64 bytes, handled as eight little-endian words.
//!
//! Queues carry them, but the layout is here because machine code reads its own packet in a direct launch too.
//!
//! | Word | Kernel dispatch | Barrier | Agent dispatch |
//! |---|---|---|---|
//! | 0, in quarters | header, dimensions, workgroup x, workgroup y | header | header, function |
//! | 1 | workgroup z, grid x | signal | return address |
//! | 2 | grid y, grid z | signal | argument |
//! | 3 | private bytes, group bytes | signal | argument |
//! | 4 | kernel object | signal | argument |
//! | 5 | address of the arguments | signal | argument |
//! | 6 | reserved | reserved | reserved |
//! | 7 | completion signal | completion signal | completion signal |

use wavejit_ir::Geometry;

/// A packet in a slot.
pub type Words = [u64; 8];

/// The size of every packet.
pub const PACKET_BYTES: usize = size_of::<Words>();
/// The signals that a barrier has room for.
pub const BARRIER_SIGNALS: usize = 5;
/// The handle in a field that names no signal.
pub const NO_SIGNAL: u64 = 0;

/// The word of an agent dispatch that holds its first argument.
pub const FIRST_ARG_WORD: usize = 2;
/// The word of a kernel dispatch that points to its arguments.
pub const KERNARG_WORD: usize = 5;
/// The word of any packet that holds its completion signal.
pub const COMPLETION_WORD: usize = 7;

// The header's low byte is the packet's type. These are the positions of its other fields.
const BARRIER_BIT: u32 = 8;
const ACQUIRE_SHIFT: u32 = 9;
const RELEASE_SHIFT: u32 = 11;
/// Each fence scope, and the number of dimensions, takes two bits.
const TWO_BITS: u16 = 0b11;

/// The type of a slot that holds no packet.
pub const INVALID: u8 = 1;
const KERNEL_DISPATCH: u8 = 2;
const BARRIER_AND: u8 = 3;
const AGENT_DISPATCH: u8 = 4;
const BARRIER_OR: u8 = 5;

const AXES: [char; 3] = ['x', 'y', 'z'];

/// Why bytes are not a packet that can run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it all")]
pub enum PacketError {
    #[error("a packet has 64 bytes, not {0}")]
    Length(usize),
    #[error("the packet's type is still 1, invalid, as in a slot that has not been written")]
    Invalid,
    #[error("packet type {0} is not supported; only 2 to 5 are: dispatches and barriers")]
    Type(u8),
    #[error("a fence scope of 3 is not defined; use 0 (none), 1 (agent) or 2 (system)")]
    Scope,
    #[error("the dispatch has 0 dimensions; it must have 1 to 3")]
    Dimensions,
    #[error("the workgroup size is 0 in {0}")]
    ZeroWorkgroup(char),
    #[error(
        "the grid of {grid} in {axis} is smaller than the workgroup of {workgroup}, which AQL forbids"
    )]
    SmallGrid {
        axis: char,
        grid: u32,
        workgroup: u16,
    },
    #[error("the dispatch does not use {0}, so its grid and workgroup sizes there must be 1")]
    UnusedDimension(char),
}

/// How far a packet's fence reaches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "as in `hsa_fence_scope_t`")]
pub enum FenceScope {
    None,
    Agent,
    System,
}

impl FenceScope {
    fn decode(header: u16, shift: u32) -> Result<Self, PacketError> {
        match (header >> shift) & TWO_BITS {
            0 => Ok(Self::None),
            1 => Ok(Self::Agent),
            2 => Ok(Self::System),
            _ => Err(PacketError::Scope),
        }
    }
}

/// The body of a kernel dispatch packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KernelDispatch {
    /// 1 to 3.
    pub dimensions: u8,
    /// In work-items.
    pub workgroup: [u16; 3],
    /// In work-items.
    pub grid: [u32; 3],
    /// Per work-item.
    pub private_bytes: u32,
    /// Per workgroup, fixed and dynamic together.
    pub group_bytes: u32,
    /// The kernel's handle.
    pub kernel_object: u64,
    /// The address of the argument block.
    pub kernarg: u64,
}

/// What a packet asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Body {
    /// A kernel.
    Dispatch(KernelDispatch),
    /// Waits until each of these signals has been seen at 0. A handle of 0 counts as seen.
    BarrierAnd([u64; BARRIER_SIGNALS]),
    /// Waits until one of these signals is seen at 0. A handle of 0 never is.
    BarrierOr([u64; BARRIER_SIGNALS]),
    /// A built-in command.
    Agent {
        /// The opcode.
        function: u16,
        /// Unused: no command returns anything.
        return_address: u64,
        /// The descriptor.
        args: [u64; 4],
    },
}

/// A packet, less its reserved bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Packet {
    /// Whether it must wait for the packets before it.
    pub barrier: bool,
    /// The fence before it.
    pub acquire: FenceScope,
    /// The fence after it.
    pub release: FenceScope,
    /// The signal to subtract 1 from afterwards, or 0.
    pub completion: u64,
    /// The rest.
    pub body: Body,
}

impl KernelDispatch {
    /// A dispatch of a validated geometry, with no memory, kernel or arguments yet.
    pub fn of(geometry: &Geometry) -> Self {
        let Geometry {
            dimensions, grid, ..
        } = *geometry;
        let workgroup = geometry.workgroup.map(|size| size as u16);
        Self {
            dimensions,
            workgroup,
            grid,
            private_bytes: 0,
            group_bytes: 0,
            kernel_object: 0,
            kernarg: 0,
        }
    }

    /// Checks the sizes against the rules of AQL.
    pub fn validate(&self) -> Result<(), PacketError> {
        if self.dimensions == 0 {
            return Err(PacketError::Dimensions);
        }

        for (d, axis) in AXES.into_iter().enumerate() {
            let grid = self.grid[d];
            let workgroup = self.workgroup[d];
            let is_used = d < self.dimensions.into();

            if !is_used && (grid != 1 || workgroup != 1) {
                return Err(PacketError::UnusedDimension(axis));
            }
            if workgroup == 0 {
                return Err(PacketError::ZeroWorkgroup(axis));
            }
            if grid < workgroup.into() {
                return Err(PacketError::SmallGrid {
                    axis,
                    grid,
                    workgroup,
                });
            }
        }
        Ok(())
    }
}

impl From<Body> for Packet {
    /// With the barrier bit, fences of system scope and no completion signal.
    fn from(body: Body) -> Self {
        Self {
            barrier: true,
            acquire: FenceScope::System,
            release: FenceScope::System,
            completion: 0,
            body,
        }
    }
}

impl Packet {
    /// Its words, with zeros in the reserved bytes.
    pub fn encode(&self) -> Words {
        let flags = (u16::from(self.barrier) << BARRIER_BIT)
            | ((self.acquire as u16) << ACQUIRE_SHIFT)
            | ((self.release as u16) << RELEASE_SHIFT);
        let header = |kind: u8| u16::from(kind) | flags;

        let (quarters, [w1, w2, w3, w4, w5]) = match self.body {
            Body::Dispatch(dispatch) => {
                let [workgroup_x, workgroup_y, workgroup_z] = dispatch.workgroup;
                let [grid_x, grid_y, grid_z] = dispatch.grid;
                let quarters = [
                    header(KERNEL_DISPATCH),
                    dispatch.dimensions.into(),
                    workgroup_x,
                    workgroup_y,
                ];
                let words = [
                    join(workgroup_z.into(), grid_x),
                    join(grid_y, grid_z),
                    join(dispatch.private_bytes, dispatch.group_bytes),
                    dispatch.kernel_object,
                    dispatch.kernarg,
                ];
                (quarters, words)
            }
            Body::BarrierAnd(signals) => ([header(BARRIER_AND), 0, 0, 0], signals),
            Body::BarrierOr(signals) => ([header(BARRIER_OR), 0, 0, 0], signals),
            Body::Agent {
                function,
                return_address,
                args: [a, b, c, d],
            } => (
                [header(AGENT_DISPATCH), function, 0, 0],
                [return_address, a, b, c, d],
            ),
        };
        [
            join_quarters(quarters),
            w1,
            w2,
            w3,
            w4,
            w5,
            0,
            self.completion,
        ]
    }

    /// Reads and validates a packet. Reserved bytes are ignored, since HIP's profiler writes in them.
    pub fn decode(words: &Words) -> Result<Self, PacketError> {
        let [w0, w1, w2, w3, w4, w5, _, completion] = *words;
        let [header, setup, workgroup_x, workgroup_y] = split_quarters(w0);

        let body = match header as u8 {
            KERNEL_DISPATCH => {
                let [workgroup_z, grid_x] = split(w1);
                let [grid_y, grid_z] = split(w2);
                let [private_bytes, group_bytes] = split(w3);
                let dispatch = KernelDispatch {
                    dimensions: (setup & TWO_BITS) as u8,
                    workgroup: [workgroup_x, workgroup_y, workgroup_z as u16],
                    grid: [grid_x, grid_y, grid_z],
                    private_bytes,
                    group_bytes,
                    kernel_object: w4,
                    kernarg: w5,
                };
                dispatch.validate()?;
                Body::Dispatch(dispatch)
            }
            BARRIER_AND => Body::BarrierAnd([w1, w2, w3, w4, w5]),
            BARRIER_OR => Body::BarrierOr([w1, w2, w3, w4, w5]),
            AGENT_DISPATCH => Body::Agent {
                function: setup,
                return_address: w1,
                args: [w2, w3, w4, w5],
            },
            INVALID => return Err(PacketError::Invalid),
            other => return Err(PacketError::Type(other)),
        };

        Ok(Self {
            barrier: header & (1 << BARRIER_BIT) != 0,
            acquire: FenceScope::decode(header, ACQUIRE_SHIFT)?,
            release: FenceScope::decode(header, RELEASE_SHIFT)?,
            completion,
            body,
        })
    }
}

fn join_quarters(quarters: [u16; 4]) -> u64 {
    let [a, b, c, d] = quarters.map(u64::from);
    a | (b << 16) | (c << 32) | (d << 48)
}

fn split_quarters(word: u64) -> [u16; 4] {
    [0, 16, 32, 48].map(|shift| (word >> shift) as u16)
}

/// The word with these halves.
pub fn join(low: u32, high: u32) -> u64 {
    u64::from(low) | u64::from(high) << 32
}

/// The low and the high half of a word.
pub fn split(word: u64) -> [u32; 2] {
    [word as u32, (word >> 32) as u32]
}

/// The words of 64 bytes.
pub fn to_words(bytes: &[u8]) -> Result<Words, PacketError> {
    if bytes.len() != PACKET_BYTES {
        return Err(PacketError::Length(bytes.len()));
    }
    let (words, _) = bytes.as_chunks();
    Ok(std::array::from_fn(|n| u64::from_le_bytes(words[n])))
}

/// The bytes of eight words.
pub fn to_bytes(words: &Words) -> [u8; PACKET_BYTES] {
    let mut bytes = [0; PACKET_BYTES];
    bytes.copy_from_slice(words.map(u64::to_le_bytes).as_flattened());
    bytes
}

/// Writes the low `size` bytes of `value`, little-endian.
pub const fn put(bytes: &mut [u8], offset: usize, size: usize, value: u64) {
    // A `const fn` can neither slice by a range nor use `for`.
    let mut byte = 0;
    while byte < size {
        bytes[offset + byte] = value.to_le_bytes()[byte];
        byte += 1;
    }
}
