//! What one task did to memory, whether it was a kernel or a copy, and which of that may have been a signal.

use super::bytes::{Bytes, PAGE};
use crate::{CheckError, CheckedKernel, Class, Footprint};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use wavejit_ir::instrument::{Event, Site};
use wavejit_ir::{AccessKind, Kernel, Loc, Space};
use wavejit_memory::Allocation;

/// A plain write of no more than this to the host's memory may be a flag that the host polls.
const FLAG_BYTES: u32 = 8;

/// What was done to a byte. An atomic update is a write, and also a read if its result is used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum Use {
    Read,
    Write,
    AtomicRead,
    AtomicWrite,
    /// The whole buffer was given back, which conflicts with everything.
    Free,
}

/// One use of some bytes of a page.
#[derive(Clone)]
pub(super) struct Touch {
    pub how: Use,
    pub bytes: Bytes,
    /// An instruction that did it to some of them.
    pub loc: Option<Loc>,
}

/// The touches of one page, at most one of each use.
#[derive(Default)]
pub(super) struct PageTouches(pub Vec<Touch>);

impl PageTouches {
    pub fn bytes(&self, how: Use) -> Bytes {
        let touch = self.0.iter().find(|touch| touch.how == how);
        touch.map(|touch| touch.bytes.clone()).unwrap_or_default()
    }

    /// A loop of compare-and-swap starts from a plain read, which is only a guess. Its update stands for both.
    fn drop_guesses(&mut self) {
        let updated = self.bytes(Use::AtomicWrite);
        for touch in self.0.iter_mut().filter(|touch| touch.how == Use::Read) {
            touch.bytes = touch.bytes.without(&updated);
        }
        self.0.retain(|touch| !touch.bytes.is_empty());
    }

    fn add(&mut self, new: Touch) {
        match self.0.iter_mut().find(|touch| touch.how == new.how) {
            Some(touch) => touch.bytes = touch.bytes.or(&new.bytes),
            None if new.bytes.is_empty() => {}
            None => {
                self.0.reserve_exact(1);
                self.0.push(new);
            }
        }
    }
}

pub(super) struct BufferTouches {
    pub allocation: Arc<Allocation>,
    /// By the page's number in the buffer.
    pub pages: BTreeMap<u64, PageTouches>,
    pub is_freed: bool,
}

impl BufferTouches {
    fn has(&self, how: Use) -> bool {
        self.pages.values().any(|page| !page.bytes(how).is_empty())
    }
}

fn is_listening_update(site: &Site) -> bool {
    matches!(&site.event, Event::Access(touch)
        if touch.listens && touch.kind == AccessKind::Update && touch.space == Space::Global)
}

/// All that a task did to the device's buffers.
#[derive(Default)]
pub struct Touches {
    /// By device address.
    pub(super) buffers: BTreeMap<u64, BufferTouches>,
    pub(super) kernel: Option<Arc<Kernel>>,
    /// Whether the kernel is machine code in which an atomic store looks like a plain one.
    pub(super) hides_atomic_stores: bool,
}

impl Touches {
    /// What a launch of `kernel` did.
    pub fn of_launch(kernel: &CheckedKernel, footprint: &Footprint) -> Result<Self, CheckError> {
        let forms = kernel.forms()?;
        let mut touches = Self {
            buffers: BTreeMap::new(),
            kernel: Some(forms.kernel.clone()),
            hides_atomic_stores: forms.kernel.signature.unmarked_atomic_stores,
        };

        // A footprint does not tell an update from a store. So if the kernel uses the result of any update, it is
        // taken to have read all that it wrote atomically.
        let sites = || &kernel.exact(forms).program().sites;
        let updates_listen = forms.can_signal && sites().iter().any(is_listening_update);

        for touched in footprint.touched() {
            let uses: &[Use] = match touched.class {
                Class::Read => &[Use::Read],
                Class::Write => &[Use::Write],
                Class::AtomicRead => &[Use::AtomicRead],
                Class::AtomicWrite if updates_listen => &[Use::AtomicWrite, Use::AtomicRead],
                Class::AtomicWrite => &[Use::AtomicWrite],
            };
            let buffer = touches.buffer(touched.start, touched.allocation);
            let page = buffer
                .pages
                .entry(touched.offset / PAGE as u64)
                .or_default();
            for &how in uses {
                page.add(Touch {
                    how,
                    bytes: Bytes::of_words(|index| touched.bytes[index]),
                    loc: touched.loc,
                });
            }
        }

        if forms.can_signal {
            let pages = touches
                .buffers
                .values_mut()
                .flat_map(|buffer| buffer.pages.values_mut());
            pages.for_each(PageTouches::drop_guesses);
        }
        Ok(touches)
    }

    fn buffer(&mut self, start: u64, allocation: &Arc<Allocation>) -> &mut BufferTouches {
        self.buffers.entry(start).or_insert_with(|| BufferTouches {
            allocation: allocation.clone(),
            pages: BTreeMap::new(),
            is_freed: false,
        })
    }

    /// Adds consecutive bytes of the buffer whose address is `start`.
    pub fn add(&mut self, how: Use, start: u64, allocation: &Arc<Allocation>, offsets: Range<u64>) {
        const SIZE: u64 = PAGE as u64;

        let buffer = self.buffer(start, allocation);
        if how == Use::Free {
            buffer.is_freed = true;
            return;
        }
        for number in offsets.start / SIZE..offsets.end.div_ceil(SIZE) {
            let in_page = |offset: u64| offset.saturating_sub(number * SIZE).min(SIZE) as usize;
            buffer.pages.entry(number).or_default().add(Touch {
                how,
                bytes: Bytes::of_range(in_page(offsets.start)..in_page(offsets.end)),
                loc: None,
            });
        }
    }

    fn shared_with_host(&self) -> impl Iterator<Item = &BufferTouches> {
        let buffers = self.buffers.values();
        buffers.filter(|buffer| buffer.allocation.is_pinned() || buffer.allocation.is_borrowed())
    }

    /// Whether it may have read a flag.
    pub(super) fn listens(&self) -> bool {
        let mut buffers = self.buffers.values();
        buffers.any(|buffer| buffer.has(Use::AtomicRead))
    }

    /// Whether it may have read a flag that the host set with a store of its own.
    pub(super) fn listens_to_host(&self) -> bool {
        self.shared_with_host()
            .any(|buffer| buffer.has(Use::AtomicRead))
    }

    /// Whether it may have set a flag that the host polls with loads of its own.
    pub(super) fn signals_host(&self) -> bool {
        // A kernel whose atomic stores can be told must use one. Otherwise any store may be the flag, which
        // often lies beside its data. A copy or a fill has no atomic kind, and is a flag if it is small.
        let most_bytes = match self.kernel {
            None => FLAG_BYTES,
            Some(_) if self.hides_atomic_stores => u32::MAX,
            Some(_) => 0,
        };
        self.shared_with_host().any(|buffer| {
            let mut counts = buffer
                .pages
                .values()
                .map(|page| page.bytes(Use::Write).count());
            let is_flag = |count| (1..=most_bytes).contains(&count);
            buffer.has(Use::AtomicWrite) || counts.any(is_flag)
        })
    }
}
