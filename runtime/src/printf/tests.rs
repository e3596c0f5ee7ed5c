//! Formats and records, good and bad. The good texts are those that C specifies.

use super::*;
use std::sync::Mutex;

fn render(format: &str, slots: &[u64]) -> String {
    let slots: Vec<_> = slots.iter().flat_map(|slot| slot.to_le_bytes()).collect();
    format::render(
        format,
        Arguments::Slots(&slots),
        &mut MAX_TEXT_BYTES.clone(),
    )
}

fn printed(entry: &str, records: &[u8]) -> String {
    let text = Arc::new(Mutex::new(String::new()));
    let sink = text.clone();
    Printer::new(
        &[entry.into()],
        Arc::new(move |piece| *sink.lock().unwrap() += piece),
    )
    .print(records);
    std::mem::take(&mut text.lock().unwrap())
}

#[test]
fn conversions_follow_c() {
    let (minus_one, float) = (u64::from(u32::MAX), f64::to_bits);
    assert_eq!(
        render("%d %u %ld %hhu %hd", &[minus_one; 5]),
        "-1 4294967295 4294967295 255 -1"
    );
    assert_eq!(
        render("%05d|%-4x|%#o|% i|%.3X|%p", &[42; 6]),
        "00042|2a  |052| 42|02A|0x2a"
    );
    assert_eq!(render("%p|%6p|%s|", &[0; 3]), "(nil)| (nil)||");
    assert_eq!(
        render(
            "%*d|%.*f|%.*f",
            &[-3i64 as u64, 7, 1, float(0.25), minus_one, 0]
        ),
        "7  |0.2|0.000000"
    );
    assert_eq!(
        render("%g %G %a %E", &[1e-5, f64::INFINITY, 3.0, 12.5].map(float)),
        "1e-05 INF 0x1.8p+1 1.250000E+01"
    );
    assert_eq!(
        render("%4.2s|%.1s|%2c", &[0x63_6261, 0xa9c3, 0x41]),
        "  ab|| A"
    );
}

#[test]
fn senseless_conversions_stay_as_written() {
    for format in [
        "%n",
        "%999999999d",
        "%.99999999999999999999f",
        "%v5d",
        "%v0d",
        "%é",
        "%",
        "%ll",
    ] {
        assert_eq!(render(format, &[1]), format);
    }
    assert_eq!(render("%*d|%d %s", &[1 << 30]), "%*d|%d %s");
}

#[test]
fn a_launch_prints_a_bounded_text() {
    let entry = format!("1:0:{}", "x".repeat(1 << 20));
    let text = printed(&entry, &1u32.to_le_bytes().repeat(1 << 16));
    assert!(text.len() < MAX_TEXT_BYTES + 100 && text.ends_with("bytes for a launch\n"));
    let calls = |count: u32| printed("1:0:", &1u32.to_le_bytes().repeat(count as usize));
    assert_eq!(calls(MAX_RECORD_BYTES / 4), "");
    assert!(calls(MAX_RECORD_BYTES / 4 + 1).contains("is full"));
    assert!(printed("1:1:8:%d", &[1, 0, 0, 0, 5]).contains("damaged"));
}

#[test]
fn any_format_and_record_is_harmless() {
    let mut random = fastrand::Rng::with_seed(8);
    let alphabet: Vec<_> = "%%%%%%-+ #0123489..*vhlzdiouxXcspaAeEfgGné:"
        .chars()
        .collect();
    for _ in 0..20_000 {
        let format: String = (0..12)
            .map(|_| alphabet[random.usize(..alphabet.len())])
            .collect();
        let mut record: Vec<_> = (0..48)
            .map(|_| [0, 0xff, random.u8(..)][random.usize(..3)])
            .collect();
        record[..4].copy_from_slice(&1u32.to_le_bytes());
        let entry = format!("1:3:{}:{}:8:{format}", random.u8(..20), 1 << random.u8(..5));
        assert!(printed(&entry, &record).len() < 1 << 18);
        record[..12].copy_from_slice(&[48 << 2 | random.u8(..4), 0, 0, 0, 7, 0, 0, 0, 0, 0, 0, 0]);
        assert!(printed(&format!("0:0:7,{format}"), &record).len() < 1 << 18);
    }
}
