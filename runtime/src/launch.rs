//! One launch: checked against its kernel, and owning all that the engines read.

use crate::aql::{Body, KernelDispatch, PACKET_BYTES, Packet, put, to_bytes};
use crate::arguments::{pack_explicit, pack_hidden};
use crate::gaps;
use crate::host::HostCalls;
use crate::printf::Printout;
use crate::resident::new_grid_sync;
use crate::{Argument, ArgumentError, Executable, resident_workgroups};
use std::sync::Arc;
use wavejit_ir::address::{GROUP_APERTURE, HOST_CALLS, KERNARG, PRIVATE_APERTURE};
use wavejit_ir::limits::{MAX_GROUP_BYTES, MAX_KERNARG_BYTES};
use wavejit_ir::{Geometry, GeometryError, HiddenKind, Kernel, Sharing};
use wavejit_memory::{Allocation, ArrayLayout, Buffer, Dispatch, GroupPart, Memory, Snapshot};

/// Bytes of private memory per workgroup. Each thread of a launch holds one workgroup's.
const MAX_WORKGROUP_PRIVATE_BYTES: u64 = 1 << 26;

/// The default for a kernel that runs in waves of any size.
const SFIR_WAVE_SIZE: u32 = 32;

/// The `amd_queue_t` that machine code sees: it shows no ring, and tells where the apertures are.
static QUEUE_BYTES: [u8; 256] = {
    // The offsets of three 32-bit fields.
    const FEATURES: usize = 4;
    const GROUP_APERTURE_HIGH: usize = 64;
    const PRIVATE_APERTURE_HIGH: usize = 68;
    const DISPATCHES_KERNELS: u64 = 1;

    let mut bytes = [0; 256];
    put(&mut bytes, FEATURES, 4, DISPATCHES_KERNELS);
    put(&mut bytes, GROUP_APERTURE_HIGH, 4, GROUP_APERTURE >> 32);
    put(&mut bytes, PRIVATE_APERTURE_HIGH, 4, PRIVATE_APERTURE >> 32);
    bytes
};

/// Why a kernel cannot be launched as asked. The messages call the kernel "it".
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it all")]
pub enum LaunchError {
    #[error(transparent)]
    Geometry(#[from] GeometryError),
    #[error(transparent)]
    Argument(#[from] ArgumentError),
    #[error("it requires workgroups of {required:?}, but the launch has {given:?}")]
    RequiredWorkgroup { required: [u32; 3], given: [u32; 3] },
    #[error("it allows at most {limit} work-items in a workgroup, but the launch has {given}")]
    WorkgroupLimit { limit: u32, given: u32 },
    #[error(
        "it needs whole workgroups, but {workgroup:?} does not divide the grid of {grid:?} work-items"
    )]
    PartialWorkgroup { grid: [u32; 3], workgroup: [u32; 3] },
    #[error("it runs only in waves of {required} lanes, but the launch asks for {given}")]
    WaveSize { required: u32, given: u32 },
    #[error("a workgroup would have {0} bytes of group memory; the limit is {MAX_GROUP_BYTES}")]
    GroupMemory(u64),
    #[error(
        "a workgroup would have {0} bytes of private memory; the limit is {MAX_WORKGROUP_PRIVATE_BYTES}, so use \
         smaller workgroups"
    )]
    PrivateMemory(u64),
    #[error("the argument block has {0} bytes; the limit is {MAX_KERNARG_BYTES}")]
    KernargSize(usize),
    #[error(
        "it keeps only 47 bits of some addresses, as buffer instructions do, so it cannot run beside a buffer that \
         lies higher; the device puts buffers there only when it has very many"
    )]
    ShortAddresses,
    #[error("it is machine code, and an arena is for SFIR only")]
    ArenaForMachineCode,
    #[error(
        "a cooperative launch of it can have at most {limit} workgroups of this size, but this one has {given}"
    )]
    NotResident { limit: u32, given: u64 },
    #[error("the memory for its grid barrier cannot be made: {0}")]
    GridSync(wavejit_memory::AllocError),
    #[error("its printf buffer cannot be made: {0}")]
    Printf(#[from] wavejit_memory::AllocError),
}

/// What a launch asks for, arguments aside.
#[derive(Clone, Copy, Debug)]
pub struct Request {
    /// Its shape, not yet validated.
    pub geometry: Geometry,
    /// Group memory beyond the kernel's own and that of the arguments.
    pub group_bytes: u32,
}

/// A launch that its kernel allows. It keeps alive every allocation that the kernel can reach.
pub struct Launch {
    geometry: Geometry,
    group_bytes: u32,
    /// How its group arguments share that memory.
    group_parts: Vec<GroupPart>,
    /// Whether those have been moved apart for the checker.
    has_group_gaps: bool,
    kernarg: Vec<u8>,
    /// Only a kernel with the AMD ABI has one.
    packet: Option<[u8; PACKET_BYTES]>,
    memory: Arc<Snapshot>,
    printout: Option<Printout>,
    pub(crate) host: HostCalls,
    /// What a cooperative launch's hidden argument points to.
    grid_sync: Option<Buffer>,
}

impl Launch {
    /// A launch whose argument block follows the kernel's signature.
    pub fn new(
        executable: &Executable,
        request: Request,
        arguments: &[Argument<'_>],
        memory: &Memory,
    ) -> Result<Self, LaunchError> {
        let kernel = executable.kernel();
        check_shape(kernel, &request.geometry)?;
        let mut group_bytes = request.group_bytes.into();
        let kernarg = pack_explicit(kernel, arguments, memory, &mut group_bytes)?;

        let parts = gaps::parts_of_arguments(kernel, &kernarg, arguments, request.group_bytes);
        let mut launch =
            Self::complete(executable, request.geometry, group_bytes, kernarg, memory)?;
        launch.group_parts = parts;
        Ok(launch)
    }

    /// A launch from a dispatch packet. `kernarg` is as long as the signature says, and has the explicit
    /// arguments in place.
    pub fn packed(
        executable: &Executable,
        request: Request,
        kernarg: Vec<u8>,
        packet: [u8; PACKET_BYTES],
        memory: &Memory,
    ) -> Result<Self, LaunchError> {
        check_shape(executable.kernel(), &request.geometry)?;
        let mut launch = Self::complete(
            executable,
            request.geometry,
            request.group_bytes.into(),
            kernarg,
            memory,
        )?;

        launch.group_parts =
            gaps::parts_of_packet(executable.kernel(), &launch.kernarg, launch.group_bytes);

        // A kernel that reads its packet sees the queue's, not the one that a direct launch makes up.
        if launch.packet.is_some() {
            launch.packet = Some(packet);
        }
        Ok(launch)
    }

    /// Adds all that the runtime supplies, to direct and queued launches alike.
    fn complete(
        executable: &Executable,
        geometry: Geometry,
        group_bytes: u64,
        mut kernarg: Vec<u8>,
        memory: &Memory,
    ) -> Result<Self, LaunchError> {
        let kernel = executable.kernel();
        let group_bytes = check_memory(kernel, &geometry, group_bytes)?;

        let printout = new_printout(executable, memory)?;
        let printf_buffer = printout
            .as_ref()
            .map_or(0, |printout| printout.buffer.address());
        pack_hidden(kernel, &geometry, group_bytes, printf_buffer, &mut kernarg);

        let packet = kernel
            .signature
            .amd_abi
            .then(|| direct_packet(executable, &geometry, group_bytes));

        // The snapshot comes last, so that it has the printf buffer.
        let memory = snapshot_for(kernel, memory)?;
        Ok(Self {
            geometry,
            group_bytes,
            group_parts: Vec::new(),
            has_group_gaps: false,
            kernarg,
            packet,
            memory,
            printout,
            host: new_host(executable),
            grid_sync: None,
        })
    }

    /// A launch in SFIR v1's raw form: global memory is `arena`, from address 0, and nothing else.
    pub fn raw(
        kernel: &Kernel,
        request: Request,
        arena: Arc<Allocation>,
        kernarg: &[u8],
    ) -> Result<Self, LaunchError> {
        if kernel.signature.amd_abi {
            return Err(LaunchError::ArenaForMachineCode);
        }
        if kernarg.len() > MAX_KERNARG_BYTES as usize {
            return Err(LaunchError::KernargSize(kernarg.len()));
        }

        let geometry = request.geometry;
        check_shape(kernel, &geometry)?;
        let group_bytes = check_memory(kernel, &geometry, request.group_bytes.into())?;
        let memory = Arc::new(Snapshot::arena(arena));
        Ok(Self {
            geometry,
            group_bytes,
            group_parts: Vec::new(),
            has_group_gaps: false,
            kernarg: kernarg.to_vec(),
            packet: None,
            memory,
            printout: None,
            host: HostCalls::default(),
            grid_sync: None,
        })
    }

    /// Makes sure that all workgroups can wait for each other, and gives machine code what its grid barrier needs.
    pub fn cooperative(mut self, kernel: &Kernel, memory: &Memory) -> Result<Self, LaunchError> {
        let limit = resident_workgroups(kernel, self.geometry.workgroup_items());
        let given = self.geometry.workgroup_total();
        if given > limit.into() {
            return Err(LaunchError::NotResident { limit, given });
        }

        let mut hidden = kernel.signature.hidden.iter();
        if let Some(hidden) = hidden.find(|hidden| hidden.kind == HiddenKind::GRID_SYNC) {
            let buffer = new_grid_sync(&self.geometry, memory).map_err(LaunchError::GridSync)?;
            let (offset, size) = (hidden.offset as usize, hidden.size as usize);
            put(&mut self.kernarg, offset, size, buffer.address());
            self.memory = snapshot_for(kernel, memory)?;
            self.grid_sync = Some(buffer);
        }
        Ok(self)
    }

    /// The addresses of the counters of the grid's barrier. There are none unless it is cooperative.
    pub fn grid_sync(&self) -> std::ops::Range<u64> {
        let bytes =
            |buffer: &Buffer| buffer.address()..buffer.address() + buffer.allocation().len();
        self.grid_sync.as_ref().map_or(0..0, bytes)
    }

    /// Leaves gaps between its group arguments, in which the checker can see an overrun.
    pub fn with_group_gaps(mut self, kernel: &Kernel) -> Self {
        if !self.has_group_gaps
            && let Some(added) = gaps::spread(kernel, &mut self.group_parts, &mut self.kernarg)
        {
            self.group_bytes += added;
            self.has_group_gaps = true;
        }
        self
    }

    /// Passes on what the kernel has printed, once it has stopped.
    pub(crate) fn print(&self) {
        if let Some(printout) = &self.printout {
            wavejit_memory::with_ieee_floats(|| printout.print());
        }
    }

    /// The launch as the engines see it.
    pub fn dispatch(&self) -> Dispatch<'_> {
        let (packet, queue): (&[u8], &[u8]) = match &self.packet {
            Some(packet) => (packet, &QUEUE_BYTES),
            None => (&[], &[]),
        };
        let group_parts: &[GroupPart] = if self.has_group_gaps {
            &self.group_parts
        } else {
            &[]
        };
        Dispatch {
            geometry: self.geometry,
            group_bytes: self.group_bytes,
            group_parts,
            kernarg: &self.kernarg,
            packet,
            queue,
            memory: &self.memory,
            host: Some(&self.host),
        }
    }
}

/// All allocations as they are now, if the kernel can tell them apart.
fn snapshot_for(kernel: &Kernel, memory: &Memory) -> Result<Arc<Snapshot>, LaunchError> {
    let snapshot = memory.snapshot();
    if kernel.signature.short_addresses && !snapshot.is_low() {
        return Err(LaunchError::ShortAddresses);
    }
    Ok(snapshot)
}

/// A buffer for what the kernel prints, if it prints and there is something to read that.
fn new_printout(executable: &Executable, memory: &Memory) -> Result<Option<Printout>, LaunchError> {
    let hidden = &executable.kernel().signature.hidden;
    let prints = hidden
        .iter()
        .any(|hidden| hidden.kind == HiddenKind::PrintfBuffer);
    match &executable.printer {
        Some(printer) if prints => Ok(Some(Printout::new(printer, memory)?)),
        _ => Ok(None),
    }
}

/// The host's side of a launch. It needs the sink only if the kernel can find it.
fn new_host(executable: &Executable) -> HostCalls {
    let hidden = &executable.kernel().signature.hidden;
    let may_call = hidden
        .iter()
        .any(|hidden| hidden.kind == HiddenKind::Constant(HOST_CALLS));
    let printer = executable.printer.as_ref().filter(|_| may_call);
    HostCalls::new(printer.map(|printer| printer.sink.clone()))
}

/// The packet that a queue would have had for a launch that came through none.
fn direct_packet(
    executable: &Executable,
    geometry: &Geometry,
    group_bytes: u32,
) -> [u8; PACKET_BYTES] {
    let kernel = executable.kernel();
    let dispatch = KernelDispatch {
        private_bytes: array_bytes(kernel, Sharing::Private, 0) as u32,
        group_bytes: array_bytes(kernel, Sharing::Group, group_bytes) as u32,
        kernel_object: executable.kernel_object,
        kernarg: KERNARG,
        ..KernelDispatch::of(geometry)
    };
    to_bytes(&Packet::from(Body::Dispatch(dispatch)).encode())
}

/// The lanes in a wave, in a launch that does not choose.
pub fn default_wave_size(kernel: &Kernel) -> u32 {
    kernel.signature.wave_size.unwrap_or(SFIR_WAVE_SIZE)
}

/// The bytes of one kind of a kernel's arrays, in a launch that asks for `group_bytes`.
pub fn array_bytes(kernel: &Kernel, sharing: Sharing, group_bytes: u32) -> u64 {
    let arrays = kernel
        .arrays
        .iter()
        .filter(|array| array.sharing == sharing && !array.is_call_record());
    arrays
        .map(|array| u64::from(array.bytes_in_launch(group_bytes)))
        .sum()
}

/// Checks a geometry against the limits, and against what the kernel was compiled for.
fn check_shape(kernel: &Kernel, geometry: &Geometry) -> Result<(), LaunchError> {
    geometry.validate()?;
    let signature = &kernel.signature;
    let Geometry {
        grid,
        workgroup,
        wave_size,
        ..
    } = *geometry;

    if let Some(required) = signature.required_workgroup
        && required != workgroup
    {
        return Err(LaunchError::RequiredWorkgroup {
            required,
            given: workgroup,
        });
    }

    let given = geometry.workgroup_items();
    if let Some(limit) = signature.max_workgroup_items
        && given > limit
    {
        return Err(LaunchError::WorkgroupLimit { limit, given });
    }

    if signature.whole_workgroups && (0..3).any(|d| grid[d] % workgroup[d] != 0) {
        return Err(LaunchError::PartialWorkgroup { grid, workgroup });
    }

    if let Some(required) = signature.wave_size
        && required != wave_size
    {
        return Err(LaunchError::WaveSize {
            required,
            given: wave_size,
        });
    }
    Ok(())
}

/// Checks a workgroup's memory against the limits, and gives `group_bytes` back.
fn check_memory(
    kernel: &Kernel,
    geometry: &Geometry,
    group_bytes: u64,
) -> Result<u32, LaunchError> {
    // What is asked for counts even if the kernel has no array to put it in.
    let asked = u32::try_from(group_bytes).unwrap_or(u32::MAX);
    let group = array_bytes(kernel, Sharing::Group, asked).max(group_bytes);
    if group > MAX_GROUP_BYTES.into() {
        return Err(LaunchError::GroupMemory(group));
    }

    let lanes = u64::from(ArrayLayout::lanes(geometry));
    let private = array_bytes(kernel, Sharing::Private, 0) * lanes;
    if private > MAX_WORKGROUP_PRIVATE_BYTES {
        return Err(LaunchError::PrivateMemory(private));
    }
    Ok(asked)
}
