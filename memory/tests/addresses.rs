//! Where buffers are put, and what an address then aims at: among very many buffers, after a free,
//! and in the host's own memory.

use std::sync::Arc;
use wavejit_ir::address::{MAX_ALLOCATION, WINDOW_BITS};
use wavejit_memory::{Aim, Allocation, Buffer, Memory, Snapshot};

const MANY: usize = 100_000;

/// The start of the live buffer that `address` aims at.
fn start_of(table: &Snapshot, address: u64) -> Option<u64> {
    table.region(address).map(|region| region.start)
}

#[test]
fn very_many_buffers_keep_short_addresses_and_room_on_both_sides() {
    const LEAST_ROOM: u64 = 8 << 20;
    let memory = Memory::default();
    let buffers: Vec<_> = (0..MANY).map(|_| memory.allocate(12).unwrap()).collect();

    let table = memory.snapshot();
    assert!(table.is_low());
    assert_eq!(table.regions().count(), MANY);
    for start in buffers.iter().map(Buffer::address) {
        assert!(start < 1 << 47);
        for address in [start - LEAST_ROOM, start, start + LEAST_ROOM - 1] {
            assert_eq!(start_of(&table, address), Some(start));
        }
        let region = table.region(start).unwrap();
        assert_eq!(region.offset_of(start + 8, 4), Some(8));
        assert_eq!(region.offset_of(start + 9, 4), None);
        assert_eq!(region.offset_of(start - 1, 1), None);
    }

    let mut ids: Vec<_> = table.regions().map(|region| region.id).collect();
    ids.sort_unstable();
    assert!(ids.into_iter().eq(0..MANY));
}

#[test]
fn a_stale_pointer_is_known_as_one_after_its_slot_has_been_reused() {
    let memory = Memory::default();
    let stale = memory.allocate(4096).unwrap().address();

    let mut reuses = 0;
    for _ in 0..MANY {
        let buffer = memory.allocate(4096).unwrap();
        reuses += usize::from(buffer.address().abs_diff(stale) < MAX_ALLOCATION);

        let table = memory.snapshot();
        assert!(matches!(table.aim(stale + 100), Aim::Freed { .. }));
        assert_eq!(
            start_of(&table, buffer.address() - 4),
            Some(buffer.address())
        );
    }
    assert!(reuses > 0);
}

#[test]
fn a_recording_gets_its_addresses_back() {
    let recorded = Memory::default();
    // Some of these lie past the centre of a reused slot, and some in small slots.
    (0..2000).for_each(|_| drop(recorded.allocate(8)));
    let buffers: Vec<_> = (0..6000).map(|_| recorded.allocate(8).unwrap()).collect();
    let mut addresses: Vec<_> = buffers.iter().map(Buffer::address).collect();
    // A capture of version 1 may have a whole window wherever it likes.
    addresses.push(2000 << WINDOW_BITS);

    let replayed = Memory::default();
    let map_at = |address| replayed.map_at(address, Allocation::zeroed(8).unwrap().into(), 0);
    let copies: Vec<_> = addresses.iter().map(|&at| map_at(at).unwrap()).collect();
    assert!(copies.iter().map(Buffer::address).eq(addresses.clone()));

    for taken_or_impossible in [addresses[0], addresses[0] + 4096, 0, addresses[5999] + 1] {
        assert!(map_at(taken_or_impossible).is_none());
    }
    let fresh = replayed.allocate(8).unwrap();
    assert!(!addresses.contains(&fresh.address()));
}

#[test]
fn borrowed_memory_is_exact_at_any_alignment_and_has_two_addresses() {
    let memory = Memory::default();
    for first in 8..16 {
        let mut bytes = vec![0xee_u8; 48];
        let start = bytes[first..].as_mut_ptr();
        let owner = Arc::new(());
        // SAFETY: `bytes` is not used until the buffer and its snapshots have been dropped.
        let allocation = unsafe { Allocation::borrowed(start, 21, Box::new(owner.clone())) };
        let buffer = memory.map(allocation.unwrap().into(), 0).unwrap();
        let (table, host) = (memory.snapshot(), start.addr() as u64);

        assert_eq!(buffer.address() % 4096, host % 4096);
        for start in [buffer.address(), host] {
            let region = table.region(start + 20).unwrap();
            assert_eq!(region.offset_of(start + 20, 1), Some(20));
            assert_eq!(start_of(&table, start + 21), Some(start));
        }

        let counting: Vec<u8> = (0..21).collect();
        buffer.allocation().write(0, &counting);
        assert_eq!(buffer.allocation().load(3, 4, true), 0x0605_0403);
        assert_eq!(buffer.allocation().update(19, 2, |old| old + 1), 0x1413);

        drop(buffer);
        assert_eq!(start_of(&memory.snapshot(), host), None);
        assert_eq!(Arc::strong_count(&owner), 2);
        drop(table);
        assert_eq!(Arc::strong_count(&owner), 1);

        let mut expected = vec![0xee; 48];
        expected[first..first + 21].copy_from_slice(&counting);
        expected[first + 19] += 1;
        assert_eq!(bytes, expected);
    }
}

/// More than a process may have mappings.
#[test]
#[cfg(target_os = "linux")]
fn very_many_pinned_buffers_lie_at_their_own_addresses_among_others() {
    let memory = Memory::in_host_space();
    let pinned = || memory.allocate_pinned(8).unwrap();
    let buffers: Vec<_> = (0..MANY * 3 / 4)
        .map(|_| (pinned(), memory.allocate(8).unwrap()))
        .collect();

    for (buffer, _) in buffers.iter().step_by(997) {
        let word = std::ptr::with_exposed_provenance_mut::<u64>(buffer.address() as usize);
        // SAFETY: the buffer is alive, pinned and aligned, and nothing else uses it.
        assert_eq!(unsafe { word.replace(buffer.address()) }, 0);
        assert_eq!(buffer.allocation().load(0, 8, false), buffer.address());
    }
    assert!(memory.snapshot().is_low());
    assert!(Memory::default().allocate_pinned(8).is_err());
}
