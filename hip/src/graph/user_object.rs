//! User objects: resources of the program's whose destructor runs when neither it nor any graph refers to them.

use super::store::store;
use crate::call::{Address, Out, Result, call, require};
use crate::handles::{Handle, lock, new_handle};
use crate::status::Status;
use crate::stream_work::HostFunction;
use std::collections::BTreeMap;
use std::ffi::{c_uint, c_void};
use std::sync::Mutex;

/// `hipUserObjectNoDestructorSync`, which is required.
const NO_DESTRUCTOR_SYNC: c_uint = 1;
/// `hipGraphUserObjectMove`: the graph takes over references of the caller's.
const MOVE: c_uint = 1;

struct Object {
    destructor: HostFunction,
    data: Address,
    references: u64,
}

static OBJECTS: Mutex<BTreeMap<Handle, Object>> = Mutex::new(BTreeMap::new());

// As in AMD's runtime, using an object that is gone, or releasing more references than it has, does nothing.

fn retain(object: Handle, count: u64) {
    if let Some(object) = lock(&OBJECTS).get_mut(&object) {
        object.references += count;
    }
}

fn release(handle: Handle, count: u64) {
    let mut objects = lock(&OBJECTS);
    let Some(object) = objects
        .get_mut(&handle)
        .filter(|object| object.references >= count)
    else {
        return;
    };

    object.references -= count;
    if object.references == 0 {
        let Object {
            destructor, data, ..
        } = *object;
        objects.remove(&handle);
        drop(objects);
        // SAFETY: the program asked for this call, on any thread.
        unsafe { destructor(data as *mut c_void) };
    }
}

/// A graph's references to one object.
pub(crate) struct Share {
    object: Handle,
    count: u64,
}

impl Clone for Share {
    fn clone(&self) -> Self {
        retain(self.object, self.count);
        Self { ..*self }
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        release(self.object, self.count);
    }
}

fn checked_count(count: c_uint) -> Result<u64> {
    require(
        (1..=i32::MAX as c_uint).contains(&count),
        Status::InvalidValue,
    )?;
    Ok(count.into())
}

/// Makes an object, to which the caller has `count` references.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipUserObjectCreate(
    object: Out<'_, Handle>,
    data: Address,
    destructor: Option<HostFunction>,
    count: c_uint,
    flags: c_uint,
) -> Status {
    call(|| {
        require(flags == NO_DESTRUCTOR_SYNC, Status::InvalidValue)?;
        let destructor = destructor.ok_or(Status::InvalidValue)?;
        let references = checked_count(count)?;

        object.set_with(|| {
            let handle = new_handle();
            lock(&OBJECTS).insert(
                handle,
                Object {
                    destructor,
                    data,
                    references,
                },
            );
            Ok(handle)
        })
    })
}

/// Adds references of the caller's.
#[unsafe(no_mangle)]
pub extern "C" fn hipUserObjectRetain(object: Handle, count: c_uint) -> Status {
    call(|| {
        require(object != 0, Status::InvalidValue)?;
        retain(object, checked_count(count)?);
        Ok(())
    })
}

/// Gives up references of the caller's.
#[unsafe(no_mangle)]
pub extern "C" fn hipUserObjectRelease(object: Handle, count: c_uint) -> Status {
    call(|| {
        require(object != 0, Status::InvalidValue)?;
        release(object, checked_count(count)?);
        Ok(())
    })
}

/// Gives a graph references, either new ones or the caller's.
#[unsafe(no_mangle)]
pub extern "C" fn hipGraphRetainUserObject(
    graph: Handle,
    object: Handle,
    count: c_uint,
    flags: c_uint,
) -> Status {
    call(|| {
        require(object != 0 && flags <= MOVE, Status::InvalidValue)?;
        let count = checked_count(count)?;
        let mut store = store();
        let shares = &mut store.graph_mut(graph)?.shares;

        if flags != MOVE {
            retain(object, count);
        }
        match shares.iter_mut().find(|share| share.object == object) {
            Some(share) => share.count += count,
            None => shares.push(Share { object, count }),
        }
        Ok(())
    })
}

/// Gives up references of a graph's.
#[unsafe(no_mangle)]
pub extern "C" fn hipGraphReleaseUserObject(
    graph: Handle,
    object: Handle,
    count: c_uint,
) -> Status {
    call(|| {
        require(object != 0, Status::InvalidValue)?;
        let count = checked_count(count)?;
        let mut store = store();
        let shares = &mut store.graph_mut(graph)?.shares;

        if let Some(share) = shares.iter_mut().find(|share| share.object == object) {
            let count = count.min(share.count);
            share.count -= count;
            drop(store);
            release(object, count);
        }
        Ok(())
    })
}
