//! NumPy files.

use super::array::Array;
use crate::{Device, Error, Result};
use npyz::{DType, NpyHeader, Order, WriteOptions, WriterBuilder};
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;
use wavejit_ir::Cell;

/// As in NumPy itself.
const MAX_HEADER_BYTES: u64 = 10_000;
const BOOL: &str = "|b1";

/// NumPy's name for a type. It has no `bf16`, whose bits therefore travel as `u16`.
fn descr(cell: Cell) -> String {
    let kind = if cell == Cell::Bf16 {
        "u"
    } else {
        &cell.name()[..1]
    };
    format!(
        "{}{kind}{}",
        if cell.size() == 1 { '|' } else { '<' },
        cell.size()
    )
}

/// Reads a file of plain numbers, little-endian and in C order.
pub fn read(device: &Device, path: &Path) -> Result<Array> {
    load(device, path).map_err(|cause| Error::io("read", path, cause))
}

fn load(device: &Device, path: &Path) -> Result<Array, Box<dyn std::error::Error>> {
    let file = File::open(path)?;
    let mut head = Vec::new();
    (&file).take(MAX_HEADER_BYTES).read_to_end(&mut head)?;
    check_header(&head)?;
    let mut data = &head[..];
    let header = NpyHeader::from_reader(&mut data)
        .map_err(|error| format!("its header is damaged: {error}"))?;

    let DType::Plain(ty) = header.dtype() else {
        return Err(NOT_PLAIN.into());
    };
    let ty = if ty.size_field() == 1 {
        ty.to_string().replace(['<', '>'], "|")
    } else {
        ty.to_string()
    };
    if ty.starts_with('>') {
        return Err("it is big-endian; save `a.astype(a.dtype.newbyteorder('<'))` instead".into());
    }
    let boolean = ty == BOOL;
    let cell = Cell::ALL
        .into_iter()
        .find(|&cell| descr(cell) == ty)
        .or(boolean.then_some(Cell::U8));
    let cell = cell.ok_or_else(|| {
        format!(
            "kernels have no type `{ty}`; convert it, or save its bytes with `a.view(np.uint8)`"
        )
    })?;
    let shape = header.shape().to_vec();
    if header.order() == Order::Fortran && shape.iter().filter(|&&len| len > 1).count() > 1 {
        return Err("it is in Fortran order; save `np.ascontiguousarray(a)` instead".into());
    }

    let needed = Array::bytes_for(cell, &shape)?;
    let truncated = || format!("it is truncated: {cell}{shape:?} needs {needed} bytes of data");
    let metadata = file.metadata()?;
    let present = metadata
        .len()
        .saturating_sub((head.len() - data.len()) as u64);
    if metadata.is_file() && present < needed {
        return Err(format!("{}, and it has {present}", truncated()).into());
    }
    let array = Array {
        boolean,
        ..Array::zeros(device, cell, shape.clone())?
    };
    match array.read_from(data.chain(file)) {
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Err(truncated().into()),
        result => Ok(result.map(|()| array)?),
    }
}

const NOT_PLAIN: &str =
    "it does not hold plain numbers; convert it, or save its bytes with `a.view(np.uint8)`";

/// Refuses the headers that would make the parser allocate or recurse without bound.
fn check_header(head: &[u8]) -> Result<(), &'static str> {
    let (len, rest) = match *head
        .strip_prefix(b"\x93NUMPY")
        .ok_or("it is not a NumPy .npy file")?
    {
        [1, _, a, b, ref rest @ ..] => (u32::from_le_bytes([a, b, 0, 0]), rest),
        [_, _, a, b, c, d, ref rest @ ..] => (u32::from_le_bytes([a, b, c, d]), rest),
        _ => return Err("it is truncated within its header"),
    };
    let text = rest
        .get(..len as usize)
        .ok_or("its header is truncated, or past the limit of 10000 bytes")?;
    // One dictionary and one shape.
    if text.iter().filter(|byte| b"{[(".contains(byte)).count() > 2 {
        Err(NOT_PLAIN)
    } else {
        Ok(())
    }
}

pub fn write(array: &Array, writer: impl Write) -> io::Result<()> {
    let ty = if array.boolean {
        BOOL.into()
    } else {
        descr(array.cell)
    };
    let dtype = DType::Plain(ty.parse().map_err(io::Error::other)?);
    let options = WriteOptions::new_header_only()
        .dtype(dtype)
        .shape(&array.shape);
    array.write_to(options.writer(writer).write_header_only()?)
}
