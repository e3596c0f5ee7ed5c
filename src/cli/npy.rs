//! NumPy files. Whatever a file's layout, a kernel sees its elements little-endian and in C order.

use super::array::Array;
use crate::{Device, Error, Result};
use npyz::{DType, Endianness, NpyHeader, Order, TypeChar, TypeStr, WriteOptions, WriterBuilder};
use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::path::Path;
use wavejit_ir::Cell;

/// As in NumPy itself.
const MAX_HEADER_BYTES: u64 = 10_000;
/// Brackets within brackets. The parser's time doubles with each level; this allows records in records in records.
const MAX_HEADER_DEPTH: usize = 8;
const MAGIC: &[u8] = b"\x93NUMPY";
const ZIP_MAGIC: &[u8] = b"PK";

/// A file's element type, and how kernels see it.
#[derive(Clone)]
pub struct FileType {
    dtype: DType,
    cell: Cell,
    /// The cells in one element, if it is no single number: 2 for a complex number, or a record's bytes. They
    /// make a last axis that the file's shape lacks.
    parts: Option<u64>,
    is_big_endian: bool,
}

impl FileType {
    fn new(dtype: DType) -> Result<Self, String> {
        if dtype.uses_pickled_array() {
            return Err("it holds pickled Python objects; save an array of numbers".into());
        }
        let bytes = dtype.num_bytes().unwrap_or(0) as u64;
        let mut file_type = Self {
            dtype: dtype.clone(),
            cell: Cell::U8,
            parts: None,
            is_big_endian: false,
        };

        let DType::Plain(ty) = &dtype else {
            if has_big_endian_field(&dtype) {
                return Err("its records have big-endian fields; save `a.astype(a.dtype.newbyteorder('<'))`".into());
            }
            file_type.parts = Some(bytes);
            return Ok(file_type);
        };

        let cell_of = |letter: char, bytes: u64| {
            let name = format!("{letter}{}", bytes * 8);
            let cell = Cell::ALL.into_iter().find(|cell| cell.name() == name);
            cell.ok_or_else(|| {
                format!("kernels have no type `{ty}`; convert it, or save its bytes with `a.view(np.uint8)`")
            })
        };
        file_type.is_big_endian = is_big_endian(ty);
        if bytes == 1 {
            // One byte has no order, and NumPy says so, whatever the file's writer said.
            let name = ty.to_string().replace(['<', '>'], "|");
            file_type.dtype = DType::Plain(name.parse().map_err(|error| format!("{error}"))?);
        }

        match ty.type_char() {
            TypeChar::Bool => {}
            TypeChar::Int => file_type.cell = cell_of('i', bytes)?,
            TypeChar::Uint => file_type.cell = cell_of('u', bytes)?,
            TypeChar::Float => file_type.cell = cell_of('f', bytes)?,
            TypeChar::Complex => {
                file_type.cell = cell_of('f', bytes / 2)?;
                file_type.parts = Some(2);
            }
            // NumPy saves a type that it does not know as raw bytes. In use, the one of two bytes is bfloat16.
            TypeChar::RawData if bytes == 2 => file_type.cell = Cell::Bf16,
            TypeChar::RawData if bytes == 1 => {}
            TypeChar::RawData => file_type.parts = Some(bytes),
            _ => {
                return Err(format!(
                    "it holds text or times (`{ty}`); convert it, or save its bytes with `a.view(np.uint8)`"
                ));
            }
        }
        Ok(file_type)
    }

    /// For a buffer that came from no file. NumPy has no `bf16`, whose bits therefore travel as `u16`.
    fn of_cell(cell: Cell) -> Self {
        let letter = match cell {
            Cell::Bf16 => "u",
            _ => &cell.name()[..1],
        };
        let order = if cell.size() == 1 { '|' } else { '<' };
        let name = format!("{order}{letter}{}", cell.size());
        Self {
            dtype: DType::Plain(name.parse().expect("NumPy has this type")),
            cell,
            parts: None,
            is_big_endian: false,
        }
    }

    /// Whether the elements are records, whose bytes are no numbers by themselves.
    pub fn is_opaque(&self) -> bool {
        self.cell == Cell::U8 && self.parts.is_some()
    }

    /// Turns whole cells from the file's byte order to the device's, or back.
    fn reorder(&self, bytes: &mut [u8]) {
        if self.is_big_endian {
            for cell in bytes.chunks_exact_mut(self.cell.size() as usize) {
                cell.reverse();
            }
        }
    }
}

fn is_big_endian(ty: &TypeStr) -> bool {
    ty.endianness() == Endianness::Big && ty.size_field() > 1
}

fn has_big_endian_field(dtype: &DType) -> bool {
    match dtype {
        DType::Plain(ty) => is_big_endian(ty),
        DType::Array(_, element) => has_big_endian_field(element),
        DType::Record(fields) => fields
            .iter()
            .any(|field| has_big_endian_field(&field.dtype)),
    }
}

pub fn read(device: &Device, path: &Path) -> Result<Array> {
    load(device, path).map_err(|cause| Error::io("read", path, cause))
}

fn load(device: &Device, path: &Path) -> Result<Array, Box<dyn std::error::Error>> {
    let file = File::open(path)?;
    let mut head = Vec::new();
    (&file).take(MAX_HEADER_BYTES).read_to_end(&mut head)?;
    check_header(&head)?;
    let mut after_header = &head[..];
    let header = NpyHeader::from_reader(&mut after_header)
        .map_err(|error| format!("its header is damaged: {error}"))?;

    let file_type = FileType::new(header.dtype())?;
    let cell = file_type.cell;
    let mut shape = header.shape().to_vec();
    shape.extend(file_type.parts);

    // Before allocating, so that a short file cannot ask for much memory. A pipe has no length to go by.
    let needed = Array::bytes_for(cell, &shape)?;
    let truncated = format!("it is truncated: {cell}{shape:?} needs {needed} bytes of data");
    let metadata = file.metadata()?;
    let header_bytes = (head.len() - after_header.len()) as u64;
    let present = metadata.len().saturating_sub(header_bytes);
    if metadata.is_file() && present < needed {
        return Err(format!("{truncated}, and it has {present}").into());
    }

    let mut array = Array::zeros(device, cell, shape)?;
    let data = after_header.chain(file);
    let result = match header.order() {
        Order::C => read_c_order(&array, &file_type, data),
        Order::Fortran => read_fortran_order(&array, &file_type, header.shape(), data),
    };
    match result {
        Ok(()) => {}
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Err(truncated.into()),
        Err(error) => return Err(error.into()),
    }
    array.file_type = Some(file_type);
    Ok(array)
}

fn read_c_order(array: &Array, file_type: &FileType, mut data: impl Read) -> io::Result<()> {
    for piece in array.pieces() {
        let mut bytes = vec![0; (piece.end - piece.start) as usize];
        data.read_exact(&mut bytes)?;
        file_type.reorder(&mut bytes);
        array.bytes().write(piece.start, &bytes);
    }
    Ok(())
}

/// In the file the first index runs fastest, and in the array the last.
fn read_fortran_order(
    array: &Array,
    file_type: &FileType,
    shape: &[u64],
    data: impl Read,
) -> io::Result<()> {
    if array.bytes().is_empty() {
        return Ok(());
    }
    let count: u64 = shape.iter().product();
    let element_bytes = array.bytes().len() / count;
    let mut element = vec![0; element_bytes as usize];
    let mut data = BufReader::new(data);

    for index_in_file in 0..count {
        // The indices are the digits of either position, in opposite orders.
        let mut rest = index_in_file;
        let mut index_in_array = 0;
        for &len in shape {
            index_in_array = index_in_array * len + rest % len;
            rest /= len;
        }

        data.read_exact(&mut element)?;
        file_type.reorder(&mut element);
        array
            .bytes()
            .write(index_in_array * element_bytes, &element);
    }
    Ok(())
}

/// Refuses other kinds of file, and the headers that would make the parser allocate or recurse without bound.
fn check_header(head: &[u8]) -> Result<(), &'static str> {
    if head.starts_with(ZIP_MAGIC) {
        return Err("it is a zip archive, such as .npz; unzip it and give one of its .npy files");
    }
    let Some(after_magic) = head.strip_prefix(MAGIC) else {
        return Err(
            "it is not a NumPy .npy file; for a buffer of its raw bytes, give `[bytes:FILE]`",
        );
    };

    // Version 1 gives the header's length in two bytes, and later ones in four.
    let (len, rest) = match *after_magic {
        [1, _, a, b, ref rest @ ..] => (u32::from_le_bytes([a, b, 0, 0]), rest),
        [_, _, a, b, c, d, ref rest @ ..] => (u32::from_le_bytes([a, b, c, d]), rest),
        _ => return Err("it is truncated within its header"),
    };
    let Some(text) = rest.get(..len as usize) else {
        return Err("its header is truncated, or past the limit of 10000 bytes");
    };
    if text.ends_with(b"\r") {
        return Err("its line ends were converted as if it were text; copy it again as binary");
    }
    if str::from_utf8(text).is_err() {
        return Err(
            "its header is damaged, or has field names in Latin-1; give fields ASCII names",
        );
    }

    // Brackets in a field's name must not hide the real ones.
    let mut depth = 0usize;
    let mut open_quote = None;
    let mut bytes = text.iter();
    while let Some(&byte) = bytes.next() {
        match (open_quote, byte) {
            (Some(_), b'\\') => _ = bytes.next(),
            (Some(quote), _) if byte == quote => open_quote = None,
            (None, b'\'' | b'"') => open_quote = Some(byte),
            (None, b'{' | b'[' | b'(') => depth += 1,
            (None, b'}' | b']' | b')') => depth = depth.saturating_sub(1),
            _ => {}
        }
        if depth > MAX_HEADER_DEPTH {
            return Err("its header nests too deeply; save its bytes with `a.view(np.uint8)`");
        }
    }
    Ok(())
}

/// Writes `array` in C order, with the type and shape of the file that it came from, if any.
pub fn write(array: &Array, writer: impl Write) -> io::Result<()> {
    let file_type = match &array.file_type {
        Some(file_type) => file_type.clone(),
        None => FileType::of_cell(array.cell),
    };
    let mut shape = array.shape.clone();
    if file_type.parts.is_some() {
        shape.pop();
    }

    let options = WriteOptions::new_header_only()
        .dtype(file_type.dtype.clone())
        .shape(&shape);
    let mut writer = options.writer(writer).write_header_only()?;
    for piece in array.pieces() {
        let mut bytes = array.read(piece);
        file_type.reorder(&mut bytes);
        writer.write_all(&bytes)?;
    }
    Ok(())
}
