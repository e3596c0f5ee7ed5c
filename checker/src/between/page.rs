//! What tasks have done to one page, and how a new task's touches of it are judged.

use super::bytes::{Bytes, PAGE};
use super::timeline::{Clock, Stamp};
use super::touches::{PageTouches, Touch, Use};
use std::sync::Arc;
use wavejit_ir::Kernel;

/// A task that has ended, and touched memory.
pub(super) struct Done<T> {
    pub ticket: u64,
    pub stamp: Stamp,
    /// Itself, and all that came before it.
    pub clock: Clock,
    pub kernel: Option<Arc<Kernel>>,
    pub hides_atomic_stores: bool,
    pub label: Arc<T>,
}

impl<T> Done<T> {
    fn comes_after(&self, other: &Self) -> bool {
        self.clock.has(other.stamp)
    }

    fn is_unordered_with(&self, other: &Self) -> bool {
        !self.comes_after(other) && !other.comes_after(self)
    }
}

pub(super) struct Entry<T> {
    pub by: Arc<Done<T>>,
    pub touch: Touch,
}

/// What a page held after its latest write.
#[derive(Default)]
pub(super) enum Contents {
    #[default]
    Unknown,
    /// As after a fill.
    Repeated([u8; 8]),
    Copied(Box<[u8; PAGE]>),
}

impl Contents {
    pub fn of(page: &[u8; PAGE], may_copy: bool) -> Self {
        if page[8..] == page[..PAGE - 8] {
            Self::Repeated(std::array::from_fn(|at| page[at]))
        } else if may_copy {
            Self::Copied(Box::new(*page))
        } else {
            Self::Unknown
        }
    }

    fn byte(&self, at: usize) -> Option<u8> {
        match self {
            Self::Unknown => None,
            Self::Repeated(pattern) => Some(pattern[at % 8]),
            Self::Copied(page) => Some(page[at]),
        }
    }
}

pub(super) struct Page<T> {
    /// Oldest first.
    pub entries: Vec<Entry<T>>,
    pub contents: Contents,
    /// Bytes to which unordered tasks wrote the same value, as when two streams each upload their part of an array
    /// with a margin. Whoever reads them gets that value whichever write it comes after.
    agreed: Bytes,
}

impl<T> Default for Page<T> {
    fn default() -> Self {
        Self {
            entries: Vec::new(),
            contents: Contents::Unknown,
            agreed: Bytes::default(),
        }
    }
}

/// Whether a task that has made `touch`, and comes after one that made `earlier` on the same bytes, may stand for
/// it: whatever conflicts with that conflicts with this, and whoever it handed over to is handed over to by this.
fn supersedes(touch: Use, earlier: Use) -> bool {
    touch == earlier || (touch == Use::Write && earlier == Use::Read)
}

fn conflict(a: Use, b: Use) -> bool {
    use Use::*;
    match (a, b) {
        (Free, _) | (_, Free) => true,
        // That is a flag, even if its write looks plain. An update is judged by its write.
        (AtomicRead, _) | (_, AtomicRead) => false,
        (Read, Read) | (AtomicWrite, AtomicWrite) => false,
        _ => true,
    }
}

impl<T> Page<T> {
    /// Drops the entries of the tasks in `horizon`.
    pub fn forget(&mut self, horizon: &Clock) {
        self.entries.retain(|entry| !horizon.has(entry.by.stamp));
    }

    /// Adds to `clock` the tasks whose writes a task with these touches may have taken as flags.
    pub fn acquire(&self, touches: &PageTouches, clock: &mut Clock) {
        let read = touches.bytes(Use::AtomicRead);
        if read.is_empty() {
            return;
        }
        // A plain write beside an update is more likely a counter that is cleared too late.
        let only_read = read.without(&touches.bytes(Use::AtomicWrite));

        for Entry { by, touch } in &self.entries {
            let heard = match touch.how {
                Use::AtomicWrite => &read,
                Use::Write if by.hides_atomic_stores => &read,
                Use::Write => &only_read,
                _ => continue,
            };
            if !touch.bytes.and(heard).is_empty() {
                clock.join(&by.clock);
            }
        }
    }

    /// Notes which of the `written` bytes, which are now as in `page`, an unordered task gave the same values.
    pub fn compare(&mut self, task: &Done<T>, written: &Bytes, page: &[u8; PAGE]) {
        let mut contested = Bytes::default();
        for Entry { by, touch } in &self.entries {
            let is_near = touch.how == Use::Write && touch.bytes.is_near(written);
            if is_near && task.is_unordered_with(by) {
                contested = contested.or(&touch.bytes.and(written));
            }
        }

        // Different numbers often share bytes, so a dword agrees whole or not at all.
        let differing = contested.filter(|at| self.contents.byte(at) != Some(page[at]));
        let same = contested.without(&differing.whole_dwords());
        self.agreed = self.agreed.without(written).or(&same);
    }

    /// Calls `race` with each entry that one of a task's touches races with, and the first byte where it does.
    pub fn judge(
        &self,
        task: &Done<T>,
        touches: &PageTouches,
        mut race: impl FnMut(&Touch, &Entry<T>, usize),
    ) {
        for touch in &touches.0 {
            for entry in &self.entries {
                let may_race = conflict(touch.how, entry.touch.how)
                    && touch.bytes.is_near(&entry.touch.bytes)
                    && task.is_unordered_with(&entry.by);
                if !may_race {
                    continue;
                }

                let mut shared = touch.bytes.and(&entry.touch.bytes);
                let uses = [touch.how, entry.touch.how];
                if uses.iter().all(|how| matches!(how, Use::Read | Use::Write)) {
                    shared = shared.without(&self.agreed);
                }
                // The store may be atomic, and set a flag that the other task polled with an update.
                if task.hides_atomic_stores && uses == [Use::Write, Use::AtomicWrite] {
                    shared = shared.without(&self.bytes_of(&entry.by, Use::AtomicRead));
                }

                if let Some(offset) = shared.first() {
                    race(touch, entry, offset);
                }
            }
        }
    }

    fn bytes_of(&self, task: &Arc<Done<T>>, how: Use) -> Bytes {
        let is_wanted = |entry: &&Entry<T>| Arc::ptr_eq(&entry.by, task) && entry.touch.how == how;
        let entry = self.entries.iter().find(is_wanted);
        entry
            .map(|entry| entry.touch.bytes.clone())
            .unwrap_or_default()
    }

    /// Adds a task's touches, and takes their bytes from the entries that they supersede.
    pub fn record(&mut self, task: &Arc<Done<T>>, touches: PageTouches) {
        self.entries.retain_mut(|Entry { by, touch: old }| {
            for new in &touches.0 {
                let is_near = supersedes(new.how, old.how) && new.bytes.is_near(&old.bytes);
                if is_near && task.comes_after(by) {
                    old.bytes = old.bytes.without(&new.bytes);
                }
            }
            !old.bytes.is_empty()
        });

        self.entries.reserve_exact(touches.0.len());
        self.entries
            .extend(touches.0.into_iter().map(|touch| Entry {
                by: task.clone(),
                touch,
            }));
    }
}
