//! Puts together the footprints that the threads of one launch have left.

use super::{Footprint, PAGE_WORDS, Plane};
use crate::class::Class;

/// One thread's page.
#[derive(Clone, Copy)]
struct PageOf {
    part: usize,
    position: usize,
}

fn all_pages(parts: &[Footprint]) -> Vec<PageOf> {
    let of_part = |(part, footprint): (usize, &Footprint)| {
        (0..footprint.pages.len()).map(move |position| PageOf { part, position })
    };
    parts.iter().enumerate().flat_map(of_part).collect()
}

fn in_order_of_saving(parts: &[Footprint]) -> Vec<PageOf> {
    let mut pages = all_pages(parts);
    pages.sort_by_cached_key(|of| {
        let saved = parts[of.part].pages[of.position].saved.as_ref();
        saved.map(|saved| saved.number)
    });
    pages
}

impl Footprint {
    /// Whether two of the parts have accesses that conflict.
    pub(crate) fn conflict(parts: &[Self]) -> bool {
        if parts.len() < 2 {
            return false;
        }
        let page = |of: &PageOf| &parts[of.part].pages[of.position];
        let identity = |of: &PageOf| (page(of).buffer, page(of).number);
        let mut pages = all_pages(parts);
        pages.sort_by_cached_key(identity);

        let same_pages = pages.chunk_by(|a, b| identity(a) == identity(b));
        same_pages.filter(|same| same.len() > 1).any(|same| {
            let mut earlier: [Plane; Class::ALL.len()] = [[0; _]; _];
            same.iter().any(|of| {
                let planes = Class::ALL.map(|class| parts[of.part].plane(page(of), class));
                let conflicts = planes_conflict(planes, &earlier);
                for (earlier, plane) in earlier.iter_mut().zip(planes) {
                    add_plane(earlier, plane);
                }
                conflicts
            })
        })
    }

    /// Undoes the writes of all parts.
    ///
    /// A thread may have saved a page after another had written there. But of the threads that wrote
    /// a byte, the first to finish saving did so before any of them wrote. So its copy goes last.
    /// The same goes for one thread, and two buffers that are views of the same bytes of the host's.
    pub(crate) fn undo(parts: &mut [Self]) {
        for PageOf { part, position } in in_order_of_saving(parts).into_iter().rev() {
            parts[part].exchange_page(position);
        }
    }

    /// Makes the writes again that [`Self::undo`] has undone.
    pub(crate) fn redo(parts: &mut [Self]) {
        for PageOf { part, position } in in_order_of_saving(parts) {
            parts[part].exchange_page(position);
        }
    }

    /// Makes its writes count in the buffers that follow which of their bytes are written.
    pub(crate) fn mark_written(&self) {
        for page in self.pages.iter().filter(|page| page.saved.is_some()) {
            let Some(written) = self.buffers[&page.buffer].allocation.written() else {
                continue;
            };
            for (word, bits) in self.written_in(page).into_iter().enumerate() {
                written.set_in_word(page.number * PAGE_WORDS + word, bits, bits);
            }
        }
    }

    /// All that the parts have touched, with nothing saved.
    pub(crate) fn union(parts: &[Self]) -> Self {
        let mut union = Self::default();
        for PageOf { part, position } in all_pages(parts) {
            let part = &parts[part];
            let page = &part.pages[position];
            let buffer = &part.buffers[&page.buffer];
            let ours = union.find(page.buffer, page.number).unwrap_or_else(|| {
                union.add_page(page.buffer, buffer.start, &buffer.allocation, page.number)
            });

            for class in Class::ALL {
                let plane = part.plane(page, class);
                if plane.iter().any(|&word| word != 0) {
                    add_plane(union.plane_mut(ours, class), plane);
                    union.pages[ours].makers[class as usize].join(page.makers[class as usize]);
                }
            }
        }
        union
    }
}

fn add_plane(sum: &mut Plane, plane: &Plane) {
    for (sum, word) in sum.iter_mut().zip(plane) {
        *sum |= word;
    }
}

/// Whether the classes of two accesses conflict in some byte.
fn planes_conflict(ours: [&Plane; Class::ALL.len()], theirs: &[Plane; Class::ALL.len()]) -> bool {
    let overlap = |a: &Plane, b: &Plane| a.iter().zip(b).fold(0, |any, (a, b)| any | a & b) != 0;
    Class::ALL.into_iter().any(|class| {
        let others = Class::ALL.into_iter();
        let mut conflicting =
            others.filter(|other| other.planes() & class.conflicting_planes() != 0);
        conflicting.any(|other| overlap(ours[class as usize], &theirs[other as usize]))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::Arc;
    use wavejit_ir::Loc;
    use wavejit_memory::{Allocation, Region};

    #[test]
    fn writes_through_two_views_of_the_same_bytes_are_undone_and_made_again() {
        let allocation = Arc::new(Allocation::zeroed(1).unwrap());
        let mut parts = [Footprint::default()];
        for id in [1, 2] {
            let view = Region {
                id,
                start: 0,
                allocation: &allocation,
                read_only: 0,
            };
            parts[0]
                .add(&view, 0..1, Class::Write, Loc::default(), true)
                .unwrap();
            allocation.write(0, &[id as u8]);
        }

        Footprint::undo(&mut parts);
        assert_eq!(allocation.load(0, 1, false), 0);
        Footprint::redo(&mut parts);
        assert_eq!(allocation.load(0, 1, false), 2);
    }
}
