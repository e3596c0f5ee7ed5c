//! The capture file: a header, then checksummed MessagePack records. `docs/queues.md` defines it.

use crate::agent::Variant;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use std::io::{self, Read, Write};
use wavejit_runtime::aql::Words;

const MAGIC: [u8; 8] = *b"WAVEJITQ";
const VERSION: u32 = 1;
/// The bytes of all buffers that are alive at once.
pub const MAX_MEMORY: u64 = 8 << 30;

/// The names and the order of the fields are the format.
#[derive(Serialize, Deserialize)]
pub enum Record {
    Buffer {
        address: u64,
        bytes: u64,
        read_only: u64,
    },
    Free {
        address: u64,
    },
    Input {
        address: u64,
        bytes: ByteBuf,
    },
    Result {
        address: u64,
        bytes: ByteBuf,
    },
    Compare,
    File {
        name: String,
        format: Format,
        bytes: ByteBuf,
    },
    Kernel {
        handle: u64,
        file: usize,
        name: String,
        variant: Variant,
    },
    Packet(Words),
    End {
        halt: Option<Halted>,
    },
}

/// The packet at which a recorded queue ended.
#[derive(Debug, Serialize, Deserialize)]
pub struct Halted {
    /// Its index.
    pub packet: u64,
    /// Why.
    pub message: String,
    /// It was a fault that a replay must make too, which a timeout is not.
    pub recurs: bool,
}

/// What a [`Record::File`] holds.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Format {
    SfirV1,
    SfirText,
    /// With the address of its image.
    CodeObject(u64),
}

pub fn write_header(file: &mut impl Write) -> io::Result<()> {
    file.write_all(&[&MAGIC[..], &VERSION.to_le_bytes()].concat())
}

pub fn write(file: &mut impl Write, record: &Record) -> io::Result<()> {
    let bytes = rmp_serde::to_vec(record).map_err(io::Error::other)?;
    file.write_all(&(bytes.len() as u32).to_le_bytes())?;
    file.write_all(&crc32fast::hash(&bytes).to_le_bytes())?;
    file.write_all(&bytes)
}

/// Reads records, holding only one at a time.
pub struct Reader<R> {
    file: R,
    offset: u64,
}

impl<R: Read> Reader<R> {
    pub fn new(file: R) -> Result<Self, String> {
        let mut reader = Self { file, offset: 0 };
        if reader.up_to(MAGIC.len() as u32)? != MAGIC {
            return Err("it is not a capture of a queue".into());
        }
        match reader.number()? {
            VERSION => Ok(reader),
            other => Err(format!(
                "it is a version {other} capture, and this wavejit reads version {VERSION}"
            )),
        }
    }

    /// Allocates only for bytes that are there.
    fn up_to(&mut self, count: u32) -> Result<Vec<u8>, String> {
        let mut bytes = Vec::new();
        (&mut self.file)
            .take(count.into())
            .read_to_end(&mut bytes)
            .map_err(|error| error.to_string())?;
        self.offset += bytes.len() as u64;
        Ok(bytes)
    }

    fn exactly(&mut self, count: u32) -> Result<Vec<u8>, String> {
        let bytes = self.up_to(count)?;
        if bytes.len() < count as usize {
            let end = self.offset;
            return Err(format!(
                "it is cut short at byte {end}; a capture is whole once its queue is finished or dropped"
            ));
        }
        Ok(bytes)
    }

    fn number(&mut self) -> Result<u32, String> {
        let bytes = self.exactly(4)?.try_into().expect("there are exactly four");
        Ok(u32::from_le_bytes(bytes))
    }

    /// The next record; there is one until [`Record::End`].
    pub fn next(&mut self) -> Result<Record, String> {
        let start = self.offset;
        let damaged = |why: &str| format!("the record at byte {start} is damaged: {why}");

        let len = self.number()?;
        let checksum = self.number()?;
        let bytes = self.exactly(len)?;
        if crc32fast::hash(&bytes) != checksum {
            return Err(damaged("its checksum is wrong"));
        }

        let record = rmp_serde::from_slice(&bytes).map_err(|error| damaged(&error.to_string()))?;
        if matches!(record, Record::End { .. }) && !self.up_to(1)?.is_empty() {
            return Err(damaged("it is the end, but more follows"));
        }
        Ok(record)
    }
}
