//! Device `printf`: the buffer that a launch fills with records, and reading those back.
//!
//! The buffer starts with the bytes used and the bytes there is room for. The kernel controls every byte of it,
//! and its file controls the formats, so nothing here trusts either.

mod format;

use format::Arguments;
use std::collections::HashMap;
use std::sync::Arc;
use wavejit_memory::{AllocError, Buffer, Memory};

/// The most bytes of records that one launch prints.
const MAX_RECORD_BYTES: u32 = 4 << 20;
/// The room that the kernel is told of. It drops a record that does not fit and leaves no sign of that, so there is
/// room past the limit for any record within it: the first to cross the limit is kept, and shows that text is lost.
const CAPACITY: u32 = 2 * MAX_RECORD_BYTES + HEADER_BYTES;
const HEADER_BYTES: u32 = 8;
/// The most text that one launch prints. Formats count too, since they take time to read.
pub(crate) const MAX_TEXT_BYTES: usize = 64 << 20;
/// How a format from HIP starts in the metadata.
const HIP_PREFIX: &str = "0:0:";
/// A record from HIP starts with a control word. This bit of it says that a hash stands in for the format.
const HAS_HASH: u32 = 2;
/// The bits from here up are the record's size, the control word included.
const SIZE_SHIFT: u32 = 2;
/// The bytes of that word, and of the id that starts a record from OpenCL.
const HEAD_BYTES: usize = 4;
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
    /// By id. An id that several formats have stands for none.
    OpenCl(HashMap<u32, Option<OpenClFormat>>),
    /// By hash.
    Hip(HashMap<u64, String>),
}

struct OpenClFormat {
    argument_sizes: Vec<usize>,
    text: String,
}

/// The formats of a code object, and where its text goes.
pub struct Printer {
    formats: Formats,
    pub(crate) sink: PrintfSink,
}

/// `id:count:size:...:format`.
fn opencl_format(entry: &str) -> Option<(u32, OpenClFormat)> {
    let (id, rest) = entry.split_once(':')?;
    let (count, rest) = rest.split_once(':')?;
    let count: u16 = count.parse().ok()?;

    // The format comes last, and may have colons of its own.
    let mut fields = rest.splitn(usize::from(count) + 1, ':');
    let mut argument_sizes = Vec::new();
    for _ in 0..count {
        argument_sizes.push(fields.next()?.parse().ok()?);
    }

    let mut text = fields.next()?.to_owned();
    for (escape, character) in ESCAPES {
        text = text.replace(escape, character);
    }
    Some((
        id.parse().ok()?,
        OpenClFormat {
            argument_sizes,
            text,
        },
    ))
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
            let mut by_id = HashMap::new();
            for (id, format) in entries.filter_map(opencl_format) {
                by_id
                    .entry(id)
                    .and_modify(|shared| *shared = None)
                    .or_insert(Some(format));
            }
            Formats::OpenCl(by_id)
        };
        Self { formats, sink }
    }

    /// Takes a record from the front of `records`, and gives its text, which is cut short once it passes `budget`.
    fn record(&self, records: &mut &[u8], budget: &mut usize) -> Option<String> {
        let head = u32::from_le_bytes(*records.split_off(..HEAD_BYTES)?.first_chunk()?);
        match &self.formats {
            Formats::OpenCl(formats) => {
                let format = formats.get(&head)?.as_ref()?;
                *budget = budget.saturating_sub(format.argument_sizes.len());

                let mut values = Vec::new();
                for &size in &format.argument_sizes {
                    values.push(records.split_off(..size)?);
                }
                Some(format::render(
                    &format.text,
                    Arguments::Sized(&values),
                    budget,
                ))
            }
            Formats::Hip(formats) => {
                let body_bytes = ((head >> SIZE_SHIFT) as usize).checked_sub(HEAD_BYTES)?;
                let mut slots = Arguments::Slots(records.split_off(..body_bytes)?);
                if head & HAS_HASH == 0 {
                    return Some(format::render(&slots.text()?, slots, budget));
                }

                let hash = u64::from_le_bytes(*slots.value()?.first_chunk()?);
                Some(format::render(formats.get(&hash)?, slots, budget))
            }
        }
    }

    /// Why the record at the front of `records` cannot be read.
    fn fault_in(&self, records: &[u8]) -> &'static str {
        if let (Formats::OpenCl(formats), Some(&id)) = (&self.formats, records.first_chunk())
            && let Some(None) = formats.get(&u32::from_le_bytes(id))
        {
            return "printf stops here, since several source files gave their formats the same id; compile them as one file";
        }
        "the rest of the printf buffer is unfinished or damaged"
    }

    fn print(&self, records: &[u8]) {
        let complain = |what: &str| (self.sink)(&format!("\nwavejit: {what}\n"));
        let mut budget = MAX_TEXT_BYTES;
        let mut rest = records;

        while !rest.is_empty() {
            let before = rest;
            let Some(text) = self.record(&mut rest, &mut budget) else {
                return complain(self.fault_in(before));
            };
            if records.len() - rest.len() > MAX_RECORD_BYTES as usize {
                return complain(&format!(
                    "the printf buffer of {MAX_RECORD_BYTES} bytes is full, so the rest of this launch's text is lost"
                ));
            }

            (self.sink)(&text);
            if budget == 0 {
                return complain(&format!(
                    "printf stops here, at the limit of {MAX_TEXT_BYTES} bytes for a launch"
                ));
            }
        }
    }
}

/// The text of a call that came by host calls: its format, and then its arguments.
pub(crate) fn render_message(message: &[u8]) -> String {
    let mut slots = Arguments::Slots(message);
    let format = slots.text().unwrap_or_default();

    let mut budget = MAX_TEXT_BYTES;
    let mut text = format::render(&format, slots, &mut budget);
    if budget == 0 {
        text += &format!("\nwavejit: this printf stops at the limit of {MAX_TEXT_BYTES} bytes\n");
    }
    text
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
        // The kernel wrote this count, so it may be anything.
        let used = bytes.load(0, 4, false).min(CAPACITY.into());
        let mut records = vec![0; used as usize];
        bytes.read(HEADER_BYTES.into(), &mut records);
        self.printer.print(&records);
    }
}

#[cfg(test)]
mod tests;
