//! What all of HIP's functions have in common: results through pointers, and each thread's last error.

use crate::status::Status;
use crate::{loader, runtime};
use std::cell::Cell;
use std::ffi::{CStr, c_char};
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// A value, or the code that the program gets instead.
pub type Result<T = ()> = std::result::Result<T, Status>;

/// A pointer of the program's, to the device's memory or its own. Until it is known which, it is only a number.
pub type Address = u64;

/// A `T *` that receives a result. It may be null, and what it points to need not be initialised.
#[repr(transparent)]
pub struct Out<'a, T>(Option<&'a mut MaybeUninit<T>>);

impl<'a, T> From<&'a mut T> for Out<'a, T> {
    fn from(place: &'a mut T) -> Self {
        // SAFETY: the layouts are the same, and `Out` never writes anything but a whole `T`.
        Self(Some(unsafe { &mut *std::ptr::from_mut(place).cast() }))
    }
}

impl<T> Out<'_, T> {
    /// The null pointer.
    pub fn null() -> Self {
        Self(None)
    }

    pub(crate) fn is_null(&self) -> bool {
        self.0.is_none()
    }

    /// Gives a result that the program must take.
    pub(crate) fn set(self, value: T) -> Result {
        self.set_with(|| Ok(value))
    }

    /// The same, for a result that must not be made if there is nowhere to put it.
    pub(crate) fn set_with(self, make: impl FnOnce() -> Result<T>) -> Result {
        let place = self.0.ok_or(Status::InvalidValue)?;
        place.write(make()?);
        Ok(())
    }

    /// Gives a result that the program may decline.
    pub(crate) fn offer(&mut self, value: T) {
        if let Some(place) = &mut self.0 {
            place.write(value);
        }
    }
}

/// Fails with `status` unless `condition` holds.
pub(crate) fn require(condition: bool, status: Status) -> Result {
    if condition { Ok(()) } else { Err(status) }
}

/// A name that the program gives, which must be neither null nor empty.
///
/// # Safety
/// `name` is null or a C string that outlives the result.
pub(crate) unsafe fn name_at<'a>(name: *const c_char) -> Result<&'a CStr> {
    require(!name.is_null(), Status::InvalidValue)?;
    // SAFETY: the caller's promise.
    let name = unsafe { CStr::from_ptr(name) };
    require(!name.is_empty(), Status::InvalidValue)?;
    Ok(name)
}

/// An array that the program gives, which may be null only if it is empty.
///
/// # Safety
/// `start` is null, or has `len` elements that outlive the result.
pub(crate) unsafe fn slice_at<'a, T>(start: *const T, len: usize) -> Result<&'a [T]> {
    if len == 0 {
        return Ok(&[]);
    }
    require(
        !start.is_null() && len <= isize::MAX as usize / size_of::<T>(),
        Status::InvalidValue,
    )?;
    // SAFETY: the caller's promise.
    Ok(unsafe { std::slice::from_raw_parts(start, len) })
}

// Neither has a destructor, so both still work in the program's own destructors.
thread_local! {
    static LAST_ERROR: Cell<Status> = const { Cell::new(Status::Success) };
    static LAST_STATUS: Cell<Status> = const { Cell::new(Status::Success) };
}

/// Runs `body`. A panic is a bug of ours, which has been printed; it must not unwind into the program.
pub(crate) fn contained(body: impl FnOnce() -> Result) -> Result {
    catch_unwind(AssertUnwindSafe(body)).unwrap_or(Err(Status::Unknown))
}

/// Runs the body of one of HIP's functions, and keeps its status as the thread's last.
pub(crate) fn call(body: impl FnOnce() -> Result) -> Status {
    let status = Status::from(contained(body));
    LAST_STATUS.set(status);

    // Up to HIP 6 every call overwrites the last error. From HIP 7 only a failure does.
    let has_failed = status != Status::Success && status != Status::NotReady;
    if has_failed || loader::major_version() < 7 {
        LAST_ERROR.set(status);
    }
    status
}

/// A kernel's fault outlasts every other error.
fn fault_or(status: Status) -> Status {
    runtime::health().err().unwrap_or(status)
}

/// Takes the thread's last error.
#[unsafe(no_mangle)]
pub extern "C" fn hipGetLastError() -> Status {
    fault_or(LAST_ERROR.replace(Status::Success))
}

/// The thread's last error, which stays.
#[unsafe(no_mangle)]
pub extern "C" fn hipPeekAtLastError() -> Status {
    fault_or(LAST_ERROR.get())
}

/// Takes the status of the thread's last call, whatever HIP's version.
#[unsafe(no_mangle)]
pub extern "C" fn hipExtGetLastError() -> Status {
    if loader::major_version() < 7 {
        LAST_ERROR.set(Status::Success);
    }
    fault_or(LAST_STATUS.replace(Status::Success))
}
