//! The 64-byte kernel descriptor, and the fields of its registers.

use super::Isa;

/// What the hardware reads in order to start a kernel's waves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Descriptor {
    words: [u32; 16],
}

/// Where a field lies.
struct Layout {
    name: &'static str,
    word: usize,
    /// Its lowest bit.
    low: u32,
    /// Its bits, before they are shifted to `low`.
    mask: u32,
}

/// The two words that hold the entry's offset.
const ENTRY_LOW: usize = 4;
const ENTRY_HIGH: usize = 5;

/// Each row is `Variant "name" byte [high bit:low bit] "description";`.
macro_rules! fields {
    ($($field:ident $name:literal $byte:literal [$high:literal : $low:literal] $doc:literal;)*) => {
        /// A field of a [`Descriptor`].
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Field {
            $(#[doc = $doc] $field,)*
        }

        impl Field {
            /// Every field, in the order of their bytes.
            pub const ALL: &[Field] = &[$(Self::$field),*];

            fn layout(self) -> Layout {
                match self {
                    $(Self::$field => Layout {
                        name: $name,
                        word: $byte / 4,
                        low: $low,
                        mask: u32::MAX >> (31 - ($high - $low)),
                    },)*
                }
            }
        }
    };
}

fields! {
    GroupBytes "group_segment_fixed_size" 0 [31:0] "Fixed bytes of group memory";
    PrivateBytes "private_segment_fixed_size" 4 [31:0] "Fixed bytes of scratch per work-item";
    KernargBytes "kernarg_size" 8 [31:0] "Bytes of arguments; 0 if not stated";
    Rsrc3 "compute_pgm_rsrc3" 44 [31:0] "The whole third register";
    AccumOffset "accum_offset" 44 [5:0] "Blocks of 4 VGPRs before the first AGPR, less one";
    Prefetch "inst_pref_size" 44 [11:4] "Instructions to prefetch, in units of 128 bytes";
    GroupSplit "tg_split" 44 [16:16] "Whether a workgroup may span compute units";
    Rsrc1 "compute_pgm_rsrc1" 48 [31:0] "The whole first register";
    VgprBlocks "granulated_workitem_vgpr_count" 48 [5:0]
        "Blocks of 8 VGPRs (4 in an RDNA wave of 64), less one";
    SgprBlocks "granulated_wavefront_sgpr_count" 48 [9:6] "Blocks of 8 SGPRs, less one";
    Round32 "float_round_mode_32" 48 [13:12] "Rounding of f32; 0 is to nearest even";
    Round64 "float_round_mode_16_64" 48 [15:14] "Rounding of f16 and f64";
    Denormals32 "float_denorm_mode_32" 48 [17:16] "Bit 0 keeps denormal f32 inputs, bit 1 results";
    Denormals64 "float_denorm_mode_16_64" 48 [19:18] "The same for f16 and f64";
    RoundRobin "round_robin_scheduling" 48 [21:21] "A scheduling hint";
    Dx10Clamp "enable_dx10_clamp" 48 [21:21] "Whether `clamp` takes a NaN to 0";
    IeeeMode "enable_ieee_mode" 48 [23:23] "Whether signalling NaNs are quieted, and `omod` ignored";
    HalfOverflow "fp16_overflow" 48 [26:26] "Whether f16 results saturate instead of overflowing";
    ProcessorMode "workgroup_processor_mode" 48 [29:29]
        "Whether a workgroup may span two compute units";
    MemoryOrdered "memory_ordered" 48 [30:30] "Whether loads report back in order";
    ForwardProgress "forward_progress" 48 [31:31] "A scheduling hint";
    Rsrc2 "compute_pgm_rsrc2" 52 [31:0] "The whole second register";
    Scratch "enable_private_segment" 52 [0:0] "Whether scratch is set up";
    UserSgprs "user_sgpr_count" 52 [5:1] "SGPRs that start with a value";
    DynamicVgprs "enable_dynamic_vgpr" 52 [6:6] "Whether the wave allocates VGPRs as it runs";
    WorkgroupIdX "system_sgpr_workgroup_id_x" 52 [7:7] "Whether the workgroup's x is wanted";
    WorkgroupIdY "system_sgpr_workgroup_id_y" 52 [8:8] "Whether the workgroup's y is wanted";
    WorkgroupIdZ "system_sgpr_workgroup_id_z" 52 [9:9] "Whether the workgroup's z is wanted";
    WorkgroupInfo "system_sgpr_workgroup_info" 52 [10:10]
        "Whether the workgroup's description is wanted";
    WorkItemIds "system_vgpr_workitem_id" 52 [12:11] "The last dimension of the local id in v0";
    Exceptions "enable_exceptions" 52 [30:24] "The arithmetic exceptions that trap";
    Properties "kernel_code_properties" 56 [15:0] "All the properties";
    SegmentBuffer "user_sgpr_private_segment_buffer" 56 [0:0]
        "Whether four SGPRs hold scratch as a buffer resource";
    DispatchPointer "user_sgpr_dispatch_ptr" 56 [1:1] "Whether two SGPRs point to the packet";
    QueuePointer "user_sgpr_queue_ptr" 56 [2:2] "Whether two SGPRs point to the queue";
    KernargPointer "user_sgpr_kernarg_segment_ptr" 56 [3:3]
        "Whether two SGPRs point to the arguments";
    DispatchId "user_sgpr_dispatch_id" 56 [4:4] "Whether two SGPRs hold the dispatch's id";
    FlatScratchInit "user_sgpr_flat_scratch_init" 56 [5:5]
        "Whether two SGPRs hold the address of scratch";
    PrivateSize "user_sgpr_private_segment_size" 56 [6:6]
        "Whether an SGPR holds the size of scratch";
    Wave32 "wavefront_size32" 56 [10:10] "Whether a wave has 32 lanes rather than 64";
    DynamicStack "uses_dynamic_stack" 56 [11:11] "Whether the fixed scratch is not enough";
    KernargPreload "kernarg_preload" 56 [31:16] "The two fields that follow";
    PreloadLength "kernarg_preload_spec_length" 56 [22:16] "Dwords of arguments that start in SGPRs";
    PreloadOffset "kernarg_preload_spec_offset" 56 [31:23] "The first of those dwords";
}

impl Field {
    /// Its name, as in LLVM's AMDGPU guide.
    pub fn name(self) -> &'static str {
        self.layout().name
    }

    /// Whether descriptors for `isa` have it. In the others its bits are reserved, or another field.
    pub fn is_in(self, isa: Isa) -> bool {
        use Field::*;
        match self {
            AccumOffset | GroupSplit | SgprBlocks | PreloadLength | PreloadOffset => isa.is_gfx9(),
            Dx10Clamp | IeeeMode => isa != Isa::Gfx12,
            Prefetch | ProcessorMode | MemoryOrdered | ForwardProgress | Wave32 => !isa.is_gfx9(),
            RoundRobin | DynamicVgprs => isa == Isa::Gfx12,
            _ => true,
        }
    }
}

impl Descriptor {
    /// Its size in a code object.
    pub const BYTES: usize = 64;

    /// Reads a descriptor.
    pub fn decode(bytes: &[u8; Self::BYTES]) -> Self {
        Self {
            words: std::array::from_fn(|word| u32::from_le_bytes(bytes.as_chunks().0[word])),
        }
    }

    /// The bytes that [`Descriptor::decode`] reads.
    pub fn encode(&self) -> [u8; Self::BYTES] {
        std::array::from_fn(|byte| self.words[byte / 4].to_le_bytes()[byte % 4])
    }

    /// The value of a field.
    pub fn get(&self, field: Field) -> u32 {
        let Layout {
            word, low, mask, ..
        } = field.layout();
        self.words[word] >> low & mask
    }

    /// Changes a field; `value` is cut to its width.
    pub fn set(&mut self, field: Field, value: u32) {
        let Layout {
            word, low, mask, ..
        } = field.layout();
        self.words[word] = self.words[word] & !(mask << low) | (value & mask) << low;
    }

    /// The distance from the descriptor to the kernel's first instruction.
    pub fn entry_offset(&self) -> i64 {
        i64::from(self.words[ENTRY_HIGH]) << 32 | i64::from(self.words[ENTRY_LOW])
    }

    /// The distance from the descriptor to where its waves start.
    ///
    /// A kernel with preloaded arguments begins with code for firmware that cannot preload them, which
    /// loads them or, from older compilers, traps. Firmware that can skips it.
    pub fn start_offset(&self) -> i64 {
        const FALLBACK_BYTES: i64 = 256;

        match self.get(Field::PreloadLength) {
            0 => self.entry_offset(),
            _ => self.entry_offset().wrapping_add(FALLBACK_BYTES),
        }
    }

    /// Changes [`Descriptor::entry_offset`].
    pub fn set_entry_offset(&mut self, offset: i64) {
        self.words[ENTRY_LOW] = offset as u32;
        self.words[ENTRY_HIGH] = (offset >> 32) as u32;
    }
}
