//! Mistakes in a matrix product.

use super::{read, text_of};

#[test]
fn operands_and_tables_must_fit_together() {
    let sound = text_of("tests/files/language/matrix_product.sfir");
    assert!(read(&sound).is_ok());

    for (right, wrong, reason) in [
        ("i8 (b)", "f16 (b)", "both be floats, or both integers"),
        ("u8 (a)", "u8 (a, a)", "need 1 dwords of A, but there are 2"),
        ("d6, d7", "d6", "need 8 results, but there are 7"),
        ("(0, 100,", "(100,", "need 8 addends, but there are 7"),
        ("1:6, 1:7", "1:6", "number of rows"),
        ("1:6, 1:7", "1:7, 1:7", "each place once"),
        ("1:6, 1:7", "1:6, 2:7", "fill the first groups"),
        ("terms (0:0", "terms (4:0", "past lane 63"),
        ("(0:0, 1:0)", "(0:0, 1:0) sparse", "need 2 dwords of A"),
        ("(0:0, 1:0)", "(0:0, 1:16) sparse", "fit in a dword"),
        ("(0:0, 1:0)", "(0:0, 1:0) flushed", "only floats"),
    ] {
        let message = read(&sound.replace(right, wrong)).unwrap_err().to_string();
        assert!(message.contains(reason), "{wrong}: {message}");
    }
}
