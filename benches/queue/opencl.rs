//! The same tiny kernel on the first OpenCL CPU device, through the ICD loader, which is opened at
//! run time.

use super::{ITEMS, median};
use opencl3::command_queue::CommandQueue;
use opencl3::context::Context;
use opencl3::device::{CL_DEVICE_TYPE_CPU, Device};
use opencl3::kernel::Kernel;
use opencl3::memory::{Buffer, CL_MEM_READ_WRITE, ClMem};
use opencl3::platform::get_platforms;
use opencl3::program::Program;
use opencl3::types::CL_BLOCKING;
use std::error::Error;
use std::ptr::null_mut;

const SOURCE: &str = "kernel void tiny(global uint *x) { x[get_global_id(0)] += 1; }";

/// The runtime's name, and its microseconds from enqueue to completion.
pub fn round_trip() -> Result<(String, f64), Box<dyn Error>> {
    let (platform, device) = get_platforms()?
        .into_iter()
        .find_map(|platform| {
            Some((
                platform,
                *platform.get_devices(CL_DEVICE_TYPE_CPU).ok()?.first()?,
            ))
        })
        .ok_or("no platform has a CPU device")?;
    let context = Context::from_device(&Device::new(device))?;
    let queue = CommandQueue::create_default(&context, 0)?;
    let kernel = Kernel::create(
        &Program::create_and_build_from_source(&context, SOURCE, "")?,
        "tiny",
    )?;
    let (mut values, mut launches) = ([0u32; ITEMS], 0);
    // SAFETY: the buffer has as many elements as `values` and as the launch has work-items. It is
    // the kernel's one argument, and every command is complete before the next statement.
    let time = unsafe {
        let mut x = Buffer::<u32>::create(&context, CL_MEM_READ_WRITE, ITEMS, null_mut())?;
        queue.enqueue_write_buffer(&mut x, CL_BLOCKING, 0, &values, &[])?;
        kernel.set_arg(0, &x.get())?;
        let time = median(|| {
            queue
                .enqueue_nd_range_kernel(kernel.get(), 1, std::ptr::null(), &ITEMS, &ITEMS, &[])
                .unwrap();
            queue.finish().unwrap();
            launches += 1;
        });
        queue.enqueue_read_buffer(&x, CL_BLOCKING, 0, &mut values, &[])?;
        time
    };
    assert_eq!(values, [launches; ITEMS]);
    Ok((
        format!("{} ({})", platform.name()?, platform.version()?),
        time,
    ))
}
