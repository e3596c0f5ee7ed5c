//! Device `printf`: the buffer that a launch fills with records, and reading those back.
//!
//! The buffer starts with the bytes used and the bytes there is room for. The kernel controls every byte of it,
//! and its file controls the formats, so nothing here trusts either.

mod format;

use format::Arguments;
use std::collections::HashMap;
use std::sync::Arc;
use wavejit_memory::{AllocError, Buffer, Memory};

/// The room for one launch's records.
const CAPACITY: u32 = 4 << 20;
const HEADER_BYTES: u32 = 8;
/// The most text that one launch prints. Formats count too, since they take time to read.
const MAX_TEXT_BYTES: usize = 64 << 20;
/// How a format from HIP starts in the metadata.
const HIP_PREFIX: &str = "0:0:";
const HAS_HASH: u32 = 2;
/// What OpenCL's formats have in the metadata in place of some characters.
const ESCAPES: [(&str, &str); 7] = [
    ("\\a", "\x07"),
    ("\\b", "\x08"),
    ("\\f", "\x0c"),
    ("\\n", "\n"),
    ("\\r", "\r"),
    ("\\v", "\x0b"),
    ("\\72", ":"),
];

/// Takes the text of each call of `printf`.
pub type PrintfSink = Arc<dyn Fn(&str) + Send + Sync>;

enum Formats {
    /// By id, each with the sizes of its arguments.
    OpenCl(HashMap<u32, (Vec<usize>, String)>),
    /// By hash.
    Hip(HashMap<u64, String>),
}

/// The formats of a code object, and where its text goes.
pub struct Printer {
    formats: Formats,
    sink: PrintfSink,
}

/// `id:count:size:...:format`.
fn opencl_format(entry: &str) -> Option<(u32, (Vec<usize>, String))> {
    let (id, rest) = entry.split_once(':')?;
    let (count, rest) = rest.split_once(':')?;
    let count: u16 = count.parse().ok()?;
    let mut fields = rest.splitn(usize::from(count) + 1, ':');
    let sizes = fields
        .by_ref()
        .take(count.into())
        .map(|size| size.parse().ok())
        .collect::<Option<_>>()?;
    let format = ESCAPES
        .iter()
        .fold(fields.next()?.to_owned(), |format, (from, to)| {
            format.replace(from, to)
        });
    Some((id.parse().ok()?, (sizes, format)))
}

/// `0:0:hash,format`.
fn hip_format(entry: &str) -> Option<(u64, String)> {
    let (hash, format) = entry.strip_prefix(HIP_PREFIX)?.split_once(',')?;
    Some((u64::from_str_radix(hash, 16).ok()?, format.into()))
}

impl Printer {
    /// `entries` are the metadata's. A damaged one shows when a kernel uses it.
    pub fn new(entries: &[String], sink: PrintfSink) -> Self {
        let entries = entries.iter().map(String::as_str);
        let formats = if entries.clone().any(|entry| entry.starts_with(HIP_PREFIX)) {
            Formats::Hip(entries.filter_map(hip_format).collect())
        } else {
            Formats::OpenCl(entries.filter_map(opencl_format).collect())
        };
        Self { formats, sink }
    }

    /// Takes a record from the front of `records`, and gives its text, which is cut short once it passes `budget`.
    fn record(&self, records: &mut &[u8], budget: &mut usize) -> Option<String> {
        let head = u32::from_le_bytes(*records.split_off(..4)?.first_chunk()?);
        match &self.formats {
            Formats::OpenCl(formats) => {
                let (sizes, format) = formats.get(&head)?;
                *budget = budget.saturating_sub(sizes.len());
                let values = sizes
                    .iter()
                    .map(|&size| records.split_off(..size))
                    .collect::<Option<Vec<_>>>()?;
                Some(format::render(format, Arguments::Sized(&values), budget))
            }
            Formats::Hip(formats) => {
                let mut slots =
                    Arguments::Slots(records.split_off(..(head as usize >> 2).checked_sub(4)?)?);
                if head & HAS_HASH == 0 {
                    return Some(format::render(&slots.text()?, slots, budget));
                }
                let hash = u64::from_le_bytes(*slots.value()?.first_chunk()?);
                Some(format::render(formats.get(&hash)?, slots, budget))
            }
        }
    }

    fn print(&self, mut records: &[u8]) {
        let complain = |what: &str| (self.sink)(&format!("\nwavejit: {what}\n"));
        let (room, mut budget, mut longest) =
            (CAPACITY as usize - records.len(), MAX_TEXT_BYTES, 0);
        while !records.is_empty() {
            let before = records.len();
            let Some(text) = self.record(&mut records, &mut budget) else {
                return complain("the rest of the printf buffer is unfinished or damaged");
            };
            (self.sink)(&text);
            if budget == 0 {
                return complain(&format!(
                    "printf stops here, at the limit of {MAX_TEXT_BYTES} bytes for a launch"
                ));
            }
            longest = longest.max(before - records.len());
        }
        // A kernel drops what does not fit, and leaves no other sign of it.
        if room < longest {
            complain(&format!(
                "the printf buffer of {CAPACITY} bytes is full, so some output may be lost"
            ));
        }
    }
}

/// One launch's buffer.
pub(crate) struct Printout {
    pub buffer: Buffer,
    printer: Arc<Printer>,
}

impl Printout {
    pub fn new(printer: &Arc<Printer>, memory: &Memory) -> Result<Self, AllocError> {
        let buffer = memory.allocate((HEADER_BYTES + CAPACITY).into())?;
        buffer
            .allocation()
            .write(0, [0, CAPACITY].map(u32::to_le_bytes).as_flattened());
        Ok(Self {
            buffer,
            printer: printer.clone(),
        })
    }

    /// Prints what the buffer holds.
    pub fn print(&self) {
        let bytes = self.buffer.allocation();
        let mut records = vec![0; bytes.load(0, 4, false).min(CAPACITY.into()) as usize];
        bytes.read(HEADER_BYTES.into(), &mut records);
        self.printer.print(&records);
    }
}

#[cfg(test)]
mod tests;
