//! Functions between two devices. There is only one, and a device is not its own peer.

use crate::call::{Address, Out, call, require};
use crate::copy::{Direction, Timing, copy};
use crate::device::require_device;
use crate::handles::Handle;
use crate::pitched::{Copy3D, Corner, Extent};
use crate::pitched_calls::copy_box;
use crate::status::Status;
use crate::stream;
use std::ffi::{c_int, c_uint};

/// Whether one device can reach another's memory.
#[unsafe(no_mangle)]
pub extern "C" fn hipDeviceCanAccessPeer(
    can_access: Out<'_, c_int>,
    device: c_int,
    peer: c_int,
) -> Status {
    call(|| can_access.set_with(|| require_device(device).and(require_device(peer)).map(|()| 0)))
}

/// Fails, since no device is a peer.
#[unsafe(no_mangle)]
pub extern "C" fn hipDeviceEnablePeerAccess(_peer: c_int, flags: c_uint) -> Status {
    call(|| require(flags == 0, Status::InvalidValue).and(Err(Status::InvalidDevice)))
}

/// Fails, since no device is a peer.
#[unsafe(no_mangle)]
pub extern "C" fn hipDeviceDisablePeerAccess(_peer: c_int) -> Status {
    call(|| Err(Status::InvalidDevice))
}

/// Fails, since there is no link between two devices.
#[unsafe(no_mangle)]
pub extern "C" fn hipDeviceGetP2PAttribute(
    value: Out<'_, c_int>,
    _attribute: c_uint,
    _from: c_int,
    _to: c_int,
) -> Status {
    call(|| value.set_with(|| Err(Status::InvalidDevice)))
}

/// Fails, since there is no link between two devices.
#[unsafe(no_mangle)]
pub extern "C" fn hipExtGetLinkTypeAndHopCount(
    first: c_int,
    second: c_int,
    _kind: Out<'_, u32>,
    _hops: Out<'_, u32>,
) -> Status {
    let is_pair = first != second && first >= 0 && second >= 0;
    call(|| require(is_pair, Status::InvalidValue).and(Err(Status::InvalidDevice)))
}

/// Copies within the device, in the default stream.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipMemcpyPeer(
    to: Address,
    to_device: c_int,
    from: Address,
    from_device: c_int,
    bytes: usize,
) -> Status {
    call(|| {
        require_device(to_device).and(require_device(from_device))?;
        // SAFETY: the program's promise.
        unsafe {
            copy(
                to,
                from,
                bytes,
                Direction::DeviceToDevice,
                stream::DEFAULT,
                Timing::Synchronous,
            )
        }
    })
}

/// Copies within the device, after a stream's earlier work.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipMemcpyPeerAsync(
    to: Address,
    to_device: c_int,
    from: Address,
    from_device: c_int,
    bytes: usize,
    stream: Handle,
) -> Status {
    call(|| {
        require_device(to_device).and(require_device(from_device))?;
        // SAFETY: the program's promise.
        unsafe {
            copy(
                to,
                from,
                bytes,
                Direction::DeviceToDevice,
                stream,
                Timing::Asynchronous,
            )
        }
    })
}

/// `hipMemcpy3DPeerParms`.
#[repr(C)]
pub struct PeerCopy3D {
    from: Corner,
    from_device: c_int,
    to: Corner,
    to_device: c_int,
    extent: Extent,
}

unsafe fn copy_peer_box(params: Option<&PeerCopy3D>, stream: Handle, timing: Timing) -> Status {
    call(|| {
        let &PeerCopy3D {
            from,
            from_device,
            to,
            to_device,
            extent,
        } = params.ok_or(Status::InvalidValue)?;
        require_device(to_device).and(require_device(from_device))?;
        let direction = Direction::DeviceToDevice;
        // SAFETY: the program's promise.
        unsafe {
            copy_box(
                Copy3D {
                    from,
                    to,
                    extent,
                    direction,
                },
                stream,
                timing,
            )
        }
    })
}

/// Copies a box within the device, in the default stream.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipMemcpy3DPeer(params: Option<&PeerCopy3D>) -> Status {
    // SAFETY: the program's promise.
    unsafe { copy_peer_box(params, stream::DEFAULT, Timing::Synchronous) }
}

/// Copies a box within the device, after a stream's earlier work.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipMemcpy3DPeerAsync(
    params: Option<&PeerCopy3D>,
    stream: Handle,
) -> Status {
    // SAFETY: the program's promise.
    unsafe { copy_peer_box(params, stream, Timing::Asynchronous) }
}
