//! Launches whose shape comes apart from the kernel: in a struct, or in an earlier call, as with `<<<>>>`.

use crate::call::{Address, Out, Result, call, require};
use crate::fat_binary::function_at;
use crate::handles::Handle;
use crate::launch::{Arguments, Dim3, KernelLaunch, Shape};
use crate::launch_forms::{Pointers, of_function, of_stub, submit, submit_cooperative};
use crate::status::Status;
use std::cell::RefCell;
use std::ffi::{c_int, c_uint};
use std::mem::{ManuallyDrop, MaybeUninit};

/// The most bytes of arguments that `hipSetupArgument` takes.
const MAX_ARGUMENT_BYTES: usize = 1 << 20;

/// What stands between `<<<` and `>>>`.
struct Configuration {
    grid: Dim3,
    block: Dim3,
    shared_bytes: usize,
    stream: Handle,
    /// From `hipSetupArgument`.
    arguments: Vec<u8>,
}

thread_local! {
    /// A stack, since an argument of one launch may launch another. It is never dropped, so that the program's own
    /// destructors can still launch; but it holds no memory while it is empty.
    static CONFIGURATIONS: ManuallyDrop<RefCell<Vec<Configuration>>> =
        const { ManuallyDrop::new(RefCell::new(Vec::new())) };
}

fn pop() -> Result<Configuration> {
    CONFIGURATIONS.with(|stack| {
        let mut stack = stack.borrow_mut();
        let top = stack.pop();
        stack.shrink_to_fit();
        top.ok_or(Status::MissingConfiguration)
    })
}

/// Keeps the shape of a `<<<>>>` until the kernel's stub asks for it.
#[unsafe(no_mangle)]
pub extern "C" fn __hipPushCallConfiguration(
    grid: Dim3,
    block: Dim3,
    shared_bytes: usize,
    stream: Handle,
) -> Status {
    let configuration = Configuration {
        grid,
        block,
        shared_bytes,
        stream,
        arguments: Vec::new(),
    };
    CONFIGURATIONS.with(|stack| stack.borrow_mut().push(configuration));
    Status::Success
}

/// Takes the latest shape back.
#[unsafe(no_mangle)]
pub extern "C" fn __hipPopCallConfiguration(
    mut grid: Out<'_, Dim3>,
    mut block: Out<'_, Dim3>,
    mut shared_bytes: Out<'_, usize>,
    mut stream: Out<'_, Handle>,
) -> Status {
    call(|| {
        let configuration = pop()?;
        grid.offer(configuration.grid);
        block.offer(configuration.block);
        shared_bytes.offer(configuration.shared_bytes);
        stream.offer(configuration.stream);
        Ok(())
    })
}

/// Begins a launch as older compilers do.
#[unsafe(no_mangle)]
pub extern "C" fn hipConfigureCall(
    grid: Dim3,
    block: Dim3,
    shared_bytes: usize,
    stream: Handle,
) -> Status {
    __hipPushCallConfiguration(grid, block, shared_bytes, stream)
}

/// Gives that launch an argument.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipSetupArgument(value: *const u8, bytes: usize, offset: usize) -> Status {
    call(|| {
        let end = offset.saturating_add(bytes);
        require(
            !value.is_null() && end <= MAX_ARGUMENT_BYTES,
            Status::InvalidValue,
        )?;
        // SAFETY: the program's promise.
        let value = unsafe { std::slice::from_raw_parts(value, bytes) };

        CONFIGURATIONS.with(|stack| {
            let mut stack = stack.borrow_mut();
            let arguments = &mut stack
                .last_mut()
                .ok_or(Status::MissingConfiguration)?
                .arguments;
            arguments.resize(arguments.len().max(end), 0);
            arguments[offset..end].copy_from_slice(value);
            Ok(())
        })
    })
}

/// Submits that launch.
#[unsafe(no_mangle)]
pub extern "C" fn hipLaunchByPtr(stub: Address) -> Status {
    call(|| {
        let Configuration {
            grid,
            block,
            shared_bytes,
            stream,
            arguments,
        } = pop()?;
        let needed = function_at(stub)?.loaded()?.argument_bytes;
        require(arguments.len() >= needed, Status::InvalidValue)?;

        // SAFETY: the block reaches to the end of the last argument.
        let launch = unsafe {
            of_stub(
                stub,
                grid,
                block,
                shared_bytes,
                Arguments::Block(arguments.as_ptr()),
            )
        }?;
        submit(launch, stream)
    })
}

/// `hipLaunchAttribute`. Of its value, only the first number is ever read.
#[repr(C, align(8))]
#[expect(missing_docs, reason = "the fields are HIP's")]
pub struct LaunchAttribute {
    pub id: c_uint,
    pub padding: MaybeUninit<u32>,
    pub value: [MaybeUninit<c_int>; 16],
}

/// `hipLaunchConfig_t`, whose `SharedBytes` is a `size_t`, or `HIP_LAUNCH_CONFIG`, where it is an `unsigned`.
#[repr(C)]
#[expect(missing_docs, reason = "the fields are HIP's")]
pub struct LaunchConfig<SharedBytes> {
    pub grid: Dim3,
    pub block: Dim3,
    pub shared_bytes: SharedBytes,
    pub stream: Handle,
    pub attributes: *const LaunchAttribute,
    pub attribute_count: c_uint,
}

impl<SharedBytes> LaunchConfig<SharedBytes> {
    /// The other attributes are hints for caches and priorities.
    ///
    /// # Safety
    /// It has as many attributes as it says.
    unsafe fn submit(&self, launch: KernelLaunch) -> Result {
        const COOPERATIVE: c_uint = 2;
        require(
            self.attribute_count == 0 || !self.attributes.is_null(),
            Status::InvalidValue,
        )?;

        // SAFETY: the caller's promise. The value of this attribute is an `int`.
        let is_cooperative = (0..self.attribute_count as usize).any(|n| unsafe {
            let attribute = &*self.attributes.add(n);
            attribute.id == COOPERATIVE && attribute.value[0].assume_init() != 0
        });
        match is_cooperative {
            true => submit_cooperative(launch, self.stream),
            false => submit(launch, self.stream),
        }
    }
}

/// Launches a registered kernel, with attributes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipLaunchKernelExC(
    config: Option<&LaunchConfig<usize>>,
    stub: Address,
    arguments: Pointers,
) -> Status {
    call(|| {
        let config = config.ok_or(Status::InvalidValue)?;
        let arguments = Arguments::Pointers(arguments);
        // SAFETY: the program's promise.
        unsafe {
            config.submit(of_stub(
                stub,
                config.grid,
                config.block,
                config.shared_bytes,
                arguments,
            )?)
        }
    })
}

/// Launches a module's kernel, with attributes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipDrvLaunchKernelEx(
    config: Option<&LaunchConfig<c_uint>>,
    function: Handle,
    arguments: Pointers,
    extra: Pointers,
) -> Status {
    call(|| {
        let config = config.ok_or(Status::InvalidValue)?;
        let shape = Shape::of_blocks(
            config.grid,
            config.block,
            config.shared_bytes as usize,
            Status::InvalidValue,
        );
        // SAFETY: the program's promise.
        unsafe { config.submit(of_function(function, shape, arguments, extra)?) }
    })
}

/// `hipLaunchParams`.
#[repr(C)]
#[expect(missing_docs, reason = "the fields are HIP's")]
pub struct LaunchParams {
    pub stub: Address,
    pub grid: Dim3,
    pub block: Dim3,
    pub arguments: Pointers,
    pub shared_bytes: usize,
    pub stream: Handle,
}

/// The only entry of a list that has one for each device.
fn only_launch<T>(launches: Option<&T>, devices: c_int, flags: c_uint) -> Result<&T> {
    const KNOWN_FLAGS: c_uint = 0x3;
    let only = launches.filter(|_| devices == 1 && flags & !KNOWN_FLAGS == 0);
    only.ok_or(Status::InvalidValue)
}

impl LaunchParams {
    /// # Safety
    /// It has a value for each of the kernel's parameters.
    unsafe fn launch(&self) -> Result<KernelLaunch> {
        let arguments = Arguments::Pointers(self.arguments);
        // SAFETY: the caller's promise.
        unsafe {
            of_stub(
                self.stub,
                self.grid,
                self.block,
                self.shared_bytes,
                arguments,
            )
        }
    }
}

/// Launches a kernel on each of several devices, of which there is one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipExtLaunchMultiKernelMultiDevice(
    launches: Option<&LaunchParams>,
    devices: c_int,
    flags: c_uint,
) -> Status {
    call(|| {
        let only = only_launch(launches, devices, flags)?;
        // SAFETY: the program's promise.
        submit(unsafe { only.launch() }?, only.stream)
    })
}

/// The same, for a kernel whose blocks may wait for each other.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipLaunchCooperativeKernelMultiDevice(
    launches: Option<&LaunchParams>,
    devices: c_int,
    flags: c_uint,
) -> Status {
    call(|| {
        let only = only_launch(launches, devices, flags)?;
        // SAFETY: the program's promise.
        submit_cooperative(unsafe { only.launch() }?, only.stream)
    })
}

/// `hipFunctionLaunchParams`.
#[repr(C)]
pub struct FunctionLaunchParams {
    function: Handle,
    grid: Dim3,
    block: Dim3,
    shared_bytes: c_uint,
    stream: Handle,
    arguments: Pointers,
}

/// [`hipLaunchCooperativeKernelMultiDevice`] for a module's kernel.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipModuleLaunchCooperativeKernelMultiDevice(
    launches: Option<&FunctionLaunchParams>,
    devices: c_int,
    flags: c_uint,
) -> Status {
    call(|| {
        let only = only_launch(launches, devices, flags)?;
        let shape = Shape::of_blocks(
            only.grid,
            only.block,
            only.shared_bytes as usize,
            Status::InvalidValue,
        );
        // SAFETY: the program's promise.
        let launch =
            unsafe { of_function(only.function, shape, only.arguments, std::ptr::null()) }?;
        submit_cooperative(launch, only.stream)
    })
}
