//! What a host with pointers of its own uses: borrowed and pinned memory, spans, and packed arguments.

use crate::{devices, kernel};
use std::sync::Arc;
use wavejit::{Arg, Args, Checks, Device, ErrorKind, FaultKind, Finding, Grid, Loan, Pointee};

const ADD: (&str, &str) = (
    "amount: u32, x: *u32",
    "i = global_id x; v = load x[i]; v = add v, amount; store x[i], v",
);

#[test]
fn borrowed_memory_is_used_in_place_and_checked_to_its_end() {
    for device in devices(1) {
        let add = kernel(&device, ADD.0, ADD.1);
        let mut values = [1u32, 2, 3, 4];
        let owner = Arc::new(());
        // SAFETY: `values` is not used again until the buffer has been dropped.
        let buffer =
            unsafe { device.borrow(values.as_mut_ptr(), 3, Loan::ReadWrite, owner.clone()) }
                .unwrap();

        add.launch(Grid::items(3), (10u32, &buffer)).unwrap();
        let past_end = Arg::address(buffer.address() + 12);
        let error = add.launch(Grid::items(1), (10u32, past_end)).unwrap_err();
        assert_eq!(error.fault().unwrap().kind(), FaultKind::OutOfBounds);

        drop(buffer);
        assert_eq!(Arc::strong_count(&owner), 1);
        assert_eq!(values, [11, 12, 13, 4]);
    }
}

#[test]
fn a_loan_can_be_read_only_or_unwritten() {
    let device = Device::new().unwrap();
    let add = kernel(&device, ADD.0, ADD.1);
    for (loan, kind) in [
        (Loan::ReadOnly, FaultKind::OutOfBounds),
        (Loan::Unwritten, FaultKind::UninitializedRead),
    ] {
        let mut owner = vec![1u32];
        // SAFETY: the vector keeps its element in place, and only the device has it.
        let buffer = unsafe { device.borrow(owner.as_mut_ptr(), 1, loan, owner) }.unwrap();
        let findings = add
            .configure(Grid::items(1), (1u32, &buffer))
            .check(&Checks::new());
        assert_eq!(findings.unwrap()[0].kind(), kind);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn pinned_memory_needs_a_shared_address_space() {
    assert_eq!(
        Device::new().unwrap().pinned::<u32>(1).unwrap_err().kind(),
        ErrorKind::Memory
    );

    let device = Device::builder().share_address_space().build().unwrap();
    let buffer = device.pinned::<u32>(1).unwrap();
    // SAFETY: the address of a pinned buffer is a host pointer.
    unsafe { (buffer.address() as *mut u32).write(7) };
    assert_eq!(buffer.read().unwrap(), [7]);
}

#[test]
fn an_address_leads_to_its_buffer_and_no_further() {
    let device = Device::new().unwrap();
    let buffer = device.upload(&[1u8, 2, 3]).unwrap();
    let start = buffer.address();
    assert_eq!(device.pointee(start + 5), Pointee::Buffer(start..start + 3));
    assert_eq!(device.pointee(0), Pointee::Nothing);
    assert_eq!(
        device.span(start + 1, 3).unwrap_err().kind(),
        ErrorKind::Usage
    );

    let span = device.span(start + 1, 2).unwrap();
    assert!(span.write(&[0; 3]).is_err() && span.fill(&[0; 3]).is_err());
    drop(buffer);
    assert_eq!(device.pointee(start), Pointee::Freed);

    let mut bytes = [0; 2];
    span.read(&mut bytes).unwrap();
    assert_eq!(bytes, [2, 3]);
}

#[test]
fn arguments_can_be_packed_by_the_kernels_parameters() {
    let device = Device::new().unwrap();
    let (add, x) = (
        kernel(&device, ADD.0, ADD.1),
        device.upload(&[1u32]).unwrap(),
    );

    let mut block = Vec::new();
    for parameter in add.parameters() {
        let value = if parameter.is_pointer { x.address() } else { 5 };
        block.resize(parameter.offset, 0);
        block.extend(&value.to_le_bytes()[..parameter.size]);
    }
    add.launch(Grid::items(1), Args::packed(&block)).unwrap();
    assert_eq!(x.read().unwrap(), [6]);

    let short = add.launch(Grid::items(1), Args::packed(&block[..block.len() - 1]));
    assert_eq!(short.unwrap_err().kind(), ErrorKind::Usage);
}

#[test]
fn a_fault_becomes_a_finding_with_notes_and_json() {
    let device = Device::new().unwrap();
    let (add, x) = (
        kernel(&device, ADD.0, ADD.1),
        device.upload(&[1u32]).unwrap(),
    );
    let error = add.launch(Grid::items(2), (1u32, &x)).unwrap_err();

    let mut finding = Finding::from(error.fault().unwrap().clone());
    finding.add_note("made in the first step");
    assert!(finding.render().ends_with("made in the first step"));

    let json: serde_json::Value = serde_json::from_str(&finding.to_json()).unwrap();
    assert_eq!(
        (&json["kind"], &json["offset"]),
        (&"out_of_bounds".into(), &4.into())
    );
}
