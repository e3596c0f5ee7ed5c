//! Holds a launch's progress callback, so that the launch is `Send` whether or not the callback is.
//!
//! A type parameter could tell the two cases apart at compile time, but programs rely on `Launch::progress` giving
//! back the very type that it took, as in `if verbose { launch = launch.progress(..) }`. So a callback that may not be
//! `Send` is tied to its thread at run time: no other thread ever calls it or drops it.

use send_wrapper::SendWrapper;

pub(crate) type Callback<'a> = dyn FnMut(u64, u64) + 'a;

pub(crate) enum Progress<'a> {
    AnyThread(Box<dyn FnMut(u64, u64) + Send + 'a>),
    ThisThread(ThreadBound<'a>),
}

/// It is `None` only while it is dropped.
pub(crate) struct ThreadBound<'a>(Option<SendWrapper<Box<Callback<'a>>>>);

impl<'a> Progress<'a> {
    pub fn on_this_thread(callback: impl FnMut(u64, u64) + 'a) -> Self {
        Self::ThisThread(ThreadBound(Some(SendWrapper::new(Box::new(callback)))))
    }

    /// The callback, unless it belongs to another thread.
    pub fn callback(&mut self) -> Option<&mut Callback<'a>> {
        match self {
            Self::AnyThread(callback) => Some(callback.as_mut()),
            Self::ThisThread(ThreadBound(Some(wrapper))) if wrapper.valid() => {
                Some(wrapper.as_mut())
            }
            Self::ThisThread(_) => None,
        }
    }
}

impl Drop for ThreadBound<'_> {
    fn drop(&mut self) {
        // On another thread the wrapper would panic. Leaking it is as sound, and kinder.
        if let Some(wrapper) = self.0.take()
            && !wrapper.valid()
        {
            std::mem::forget(wrapper);
        }
    }
}
