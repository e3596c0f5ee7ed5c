//! The pages that tasks have touched, for as long as a later task could race with them.

use super::bytes::{Bytes, PAGE};
use super::page::{Contents, Done, Entry, Page};
use super::timeline::Clock;
use super::touches::{BufferTouches, PageTouches, Touch, Touches, Use};
use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use wavejit_ir::{Kernel, Loc};
use wavejit_memory::Allocation;

/// The copies of pages take at most 1 GiB. In other pages, writes of the same value count as races.
const MAX_COPIES: usize = (1 << 30) / PAGE;
/// A small history is not worth sweeping.
const MIN_PAGES_PER_SWEEP: usize = 1024;

/// One of the two accesses of a [`Race`].
pub struct Side<T> {
    /// Its task's.
    pub label: Arc<T>,
    /// What it did.
    pub how: Use,
    /// The kernel that did it, if one did.
    pub kernel: Option<Arc<Kernel>>,
    /// An instruction of that kernel which did so in the same page.
    pub loc: Option<Loc>,
}

/// Two tasks that conflict, and that nothing orders.
pub struct Race<T> {
    /// The first byte at which they do.
    pub address: u64,
    /// The task that was submitted later, and then the other.
    pub sides: [Side<T>; 2],
}

impl<T> Race<T> {
    fn new(address: u64, mut sides: [(&Done<T>, &Touch); 2]) -> Self {
        sides.sort_by_key(|(task, _)| std::cmp::Reverse(task.ticket));
        let sides = sides.map(|(task, touch)| Side {
            label: task.label.clone(),
            how: touch.how,
            kernel: task.kernel.clone(),
            loc: touch.loc,
        });
        Self { address, sides }
    }

    /// Of two tasks' races the least is reported, so that it does not depend on which of them ran first.
    fn rank(&self) -> (u64, [Use; 2]) {
        (self.address, self.sides.each_ref().map(|side| side.how))
    }
}

struct Buffer<T> {
    /// Tells it from an earlier buffer at its address, and does not keep its memory.
    allocation: Weak<Allocation>,
    /// By number.
    pages: BTreeMap<u64, Page<T>>,
}

impl<T> Buffer<T> {
    fn is(&self, touched: &BufferTouches) -> bool {
        self.allocation.as_ptr() == Arc::as_ptr(&touched.allocation)
    }
}

pub struct History<T> {
    /// By device address.
    buffers: BTreeMap<u64, Buffer<T>>,
    /// No fewer than the pages whose contents are copied.
    copies: usize,
    /// How many more pages are recorded before the next sweep.
    pages_until_sweep: usize,
}

impl<T> Default for History<T> {
    fn default() -> Self {
        Self {
            buffers: BTreeMap::new(),
            copies: 0,
            pages_until_sweep: MIN_PAGES_PER_SWEEP,
        }
    }
}

impl<T> History<T> {
    /// Adds to `clock` the tasks that may have handed over to one with these touches.
    pub fn acquire(&self, touches: &Touches, clock: &mut Clock) {
        for (start, touched) in &touches.buffers {
            let Some(buffer) = self.buffers.get(start).filter(|buffer| buffer.is(touched)) else {
                continue;
            };
            for (number, touches) in &touched.pages {
                if let Some(page) = buffer.pages.get(number) {
                    page.acquire(touches, clock);
                }
            }
        }
    }

    /// Records a task that has just ended, and gives one race for each task that it races with.
    ///
    /// `horizon` comes before it, and before all tasks that will be recorded.
    pub(super) fn record(
        &mut self,
        task: Done<T>,
        touches: Touches,
        horizon: &Clock,
    ) -> Vec<Race<T>> {
        let task = Arc::new(task);
        let mut races: BTreeMap<u64, Race<T>> = BTreeMap::new();

        for (start, touched) in touches.buffers {
            let mut note = |number: u64, touch: &Touch, other: &Entry<T>, offset: usize| {
                let address = start + number * PAGE as u64 + offset as u64;
                let sides = [(&*task, touch), (&*other.by, &other.touch)];
                let known = races.get(&other.by.ticket);
                if known.is_none_or(|known| address <= known.address) {
                    let race = Race::new(address, sides);
                    if known.is_none_or(|known| race.rank() < known.rank()) {
                        races.insert(other.by.ticket, race);
                    }
                }
            };

            let known = self.buffers.remove(&start);
            let mut buffer = known
                .filter(|buffer| buffer.is(&touched))
                .unwrap_or(Buffer {
                    allocation: Arc::downgrade(&touched.allocation),
                    pages: BTreeMap::new(),
                });

            if touched.is_freed {
                let whole_page = PageTouches(vec![Touch {
                    how: Use::Free,
                    bytes: Bytes::of_range(0..PAGE),
                    loc: None,
                }]);
                for (&number, page) in &buffer.pages {
                    page.judge(&task, &whole_page, |touch, other, at| {
                        note(number, touch, other, at)
                    });
                }
                continue;
            }

            for (number, touches) in touched.pages {
                let page = buffer.pages.entry(number).or_default();
                page.forget(horizon);

                let written = touches.bytes(Use::Write);
                if !written.is_empty() {
                    let now = read_page(&touched.allocation, number);
                    page.compare(&task, &written, &now);
                    self.keep(&mut page.contents, &now);
                }
                page.judge(&task, &touches, |touch, other, at| {
                    note(number, touch, other, at)
                });
                page.record(&task, touches);
                self.pages_until_sweep = self.pages_until_sweep.saturating_sub(1);
            }
            self.buffers.insert(start, buffer);
        }

        if self.pages_until_sweep == 0 {
            self.sweep(horizon);
        }
        races.into_values().collect()
    }

    fn keep(&mut self, contents: &mut Contents, page: &[u8; PAGE]) {
        self.copies -= usize::from(matches!(contents, Contents::Copied(_)));
        *contents = Contents::of(page, self.copies < MAX_COPIES);
        self.copies += usize::from(matches!(contents, Contents::Copied(_)));
    }

    /// Forgets the buffers that are gone, and the tasks in `horizon`. The next sweep comes when as much has been
    /// recorded as this one leaves, so that sweeping takes linear time in all.
    fn sweep(&mut self, horizon: &Clock) {
        self.copies = 0;
        self.buffers.retain(|_, buffer| {
            if buffer.allocation.strong_count() == 0 {
                return false;
            }
            buffer.pages.retain(|_, page| {
                page.forget(horizon);
                let is_kept = !page.entries.is_empty();
                self.copies += usize::from(is_kept && matches!(page.contents, Contents::Copied(_)));
                is_kept
            });
            !buffer.pages.is_empty()
        });
        self.pages_until_sweep = self.entries().max(MIN_PAGES_PER_SWEEP);
    }

    pub fn entries(&self) -> usize {
        let pages = self
            .buffers
            .values()
            .flat_map(|buffer| buffer.pages.values());
        pages.map(|page| page.entries.len()).sum()
    }
}

/// A page of a buffer, with zeros past the buffer's end.
fn read_page(allocation: &Allocation, number: u64) -> [u8; PAGE] {
    let mut page = [0; PAGE];
    let offset = number * PAGE as u64;
    let len = (allocation.len() - offset).min(PAGE as u64);
    allocation.read(offset, &mut page[..len as usize]);
    page
}
