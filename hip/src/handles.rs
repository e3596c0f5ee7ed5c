//! The numbers by which a program names its streams, events, modules and functions.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// What a program takes for a pointer to an object of the runtime's.
pub type Handle = u64;

/// A handle that nothing has had before. It lies above the host's addresses, so it equals no pointer either.
pub fn new_handle() -> Handle {
    static NEXT: AtomicU64 = AtomicU64::new(1 << 48);
    NEXT.fetch_add(size_of::<Handle>() as u64, Relaxed)
}

/// Locks `mutex`, even if a panic has poisoned it: the program goes on after one, and so must we.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The live objects of one kind.
pub struct Handles<T>(Mutex<BTreeMap<Handle, Arc<T>>>);

impl<T> Handles<T> {
    pub const fn new() -> Self {
        Self(Mutex::new(BTreeMap::new()))
    }

    pub fn insert(&self, object: impl Into<Arc<T>>) -> Handle {
        let handle = new_handle();
        lock(&self.0).insert(handle, object.into());
        handle
    }

    pub fn get(&self, handle: Handle) -> Option<Arc<T>> {
        lock(&self.0).get(&handle).cloned()
    }

    pub fn remove(&self, handle: Handle) -> Option<Arc<T>> {
        lock(&self.0).remove(&handle)
    }

    /// Removes them all. They are dropped after the lock has been released.
    pub fn clear(&self) {
        let objects = std::mem::take(&mut *lock(&self.0));
        drop(objects);
    }
}
