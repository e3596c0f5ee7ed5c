//! AQL packets, as `hsa.h` lays them out: 64 bytes, handled as eight little-endian words.

use wavejit_ir::Geometry;

/// A packet in a slot.
pub type Words = [u64; 8];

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
pub enum Scope {
    None,
    Agent,
    System,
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
    BarrierAnd([u64; 5]),
    /// Waits until one of these signals is seen at 0. A handle of 0 never is.
    BarrierOr([u64; 5]),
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
    pub acquire: Scope,
    /// The fence after it.
    pub release: Scope,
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
            let (grid, workgroup) = (self.grid[d], self.workgroup[d]);
            if d >= self.dimensions.into() && (grid, workgroup) != (1, 1) {
                return Err(PacketError::UnusedDimension(axis));
            } else if workgroup == 0 {
                return Err(PacketError::ZeroWorkgroup(axis));
            } else if grid < workgroup.into() {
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
            acquire: Scope::System,
            release: Scope::System,
            completion: 0,
            body,
        }
    }
}

impl Packet {
    /// Its words, with zeros in the reserved bytes.
    pub fn encode(&self) -> Words {
        let (kind, setup, [w1, w2, w3, w4, w5]) = match self.body {
            Body::Dispatch(dispatch) => {
                let ([x, y, z], grid) = (dispatch.workgroup.map(u64::from), dispatch.grid);
                let rest = [
                    join(z as u32, grid[0]),
                    join(grid[1], grid[2]),
                    join(dispatch.private_bytes, dispatch.group_bytes),
                    dispatch.kernel_object,
                    dispatch.kernarg,
                ];
                (
                    KERNEL_DISPATCH,
                    u64::from(dispatch.dimensions) | x << 16 | y << 32,
                    rest,
                )
            }
            Body::BarrierAnd(signals) => (BARRIER_AND, 0, signals),
            Body::BarrierOr(signals) => (BARRIER_OR, 0, signals),
            Body::Agent {
                function,
                return_address,
                args: [a, b, c, d],
            } => (
                AGENT_DISPATCH,
                function.into(),
                [return_address, a, b, c, d],
            ),
        };
        let flags =
            u64::from(self.barrier) | (self.acquire as u64) << 1 | (self.release as u64) << 3;
        [
            u64::from(kind) | flags << 8 | setup << 16,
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
        let [head, w1, w2, w3, w4, w5, _, completion] = *words;
        let body = match head as u8 {
            KERNEL_DISPATCH => {
                let ([z, x], [y, depth], [private_bytes, group_bytes]) =
                    (split(w1), split(w2), split(w3));
                let dispatch = KernelDispatch {
                    dimensions: (head >> 16) as u8 & 3,
                    workgroup: [(head >> 32) as u16, (head >> 48) as u16, z as u16],
                    grid: [x, y, depth],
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
                function: (head >> 16) as u16,
                return_address: w1,
                args: [w2, w3, w4, w5],
            },
            INVALID => return Err(PacketError::Invalid),
            other => return Err(PacketError::Type(other)),
        };
        let scope = |shift: u32| {
            let scopes = [Scope::None, Scope::Agent, Scope::System];
            scopes
                .get((head >> shift & 3) as usize)
                .copied()
                .ok_or(PacketError::Scope)
        };
        Ok(Self {
            barrier: head >> 8 & 1 == 1,
            acquire: scope(9)?,
            release: scope(11)?,
            completion,
            body,
        })
    }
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
    let bytes: [u8; 64] = bytes
        .try_into()
        .map_err(|_| PacketError::Length(bytes.len()))?;
    Ok(std::array::from_fn(|n| {
        u64::from_le_bytes(bytes.as_chunks().0[n])
    }))
}

/// The bytes of eight words.
pub fn to_bytes(words: &Words) -> [u8; 64] {
    let mut bytes = [0; 64];
    bytes.copy_from_slice(words.map(u64::to_le_bytes).as_flattened());
    bytes
}

/// Writes the low `size` bytes of `value`, little-endian.
pub const fn put(bytes: &mut [u8], offset: usize, size: usize, value: u64) {
    let field = bytes.split_at_mut(offset).1.split_at_mut(size).0;
    field.copy_from_slice(value.to_le_bytes().split_at(size).0);
}
