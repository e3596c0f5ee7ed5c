//! The forms of `--arg`.

use super::array::Array;
use super::npy;
use super::number::{Number, parse_cell};
use crate::{Device, Error, ErrorKind, Result};
use std::path::Path;
use wavejit_ir::{Cell, Param, ParamKind};
use wavejit_runtime::describe_param;

/// One argument, ready for launches.
pub enum Given {
    Array(Array),
    /// The array that an earlier argument holds.
    Same(usize),
    Scalar(Number),
    Bytes(Vec<u8>),
    Group(u32),
    Null,
}

fn usage(why: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Usage, why)
}

impl Given {
    /// Reads `text` as the argument for `param`, which comes after `earlier`.
    pub fn parse(
        text: &str,
        param: &Param,
        earlier: &[Given],
        device: &Device,
        seed: u64,
    ) -> Result<Self> {
        let file = || {
            let mut array = npy::read(device, Path::new(text))?;
            if (array.cell, param.kind) == (Cell::U16, ParamKind::Buffer(Some(Cell::Bf16))) {
                array.cell = Cell::Bf16;
            }
            Ok(Self::Array(array))
        };
        match text.split_once(':') {
            _ if text.ends_with(".npy") => file(),
            Some((fill @ ("zeros" | "empty" | "iota" | "random"), rest)) => {
                generate(fill, rest, device, seed, earlier.len()).map(Self::Array)
            }
            Some(("hex", digits)) => hex(digits).map(Self::Bytes).ok_or_else(|| usage("give two hex digits per byte")),
            Some(("group", bytes)) => bytes.parse().map(Self::Group).map_err(|_| usage("give a number of bytes")),
            Some(("same", index)) => match index.parse().ok().and_then(|index: usize| Some((index, earlier.get(index)?))) {
                Some((index, Self::Array(_)) | (_, &Self::Same(index))) => Ok(Self::Same(index)),
                _ => Err(usage("give the position of an earlier argument that is a buffer")),
            },
            None if text == "null" => Ok(Self::Null),
            None if text.parse::<f64>().is_ok() || text.starts_with("0x") => match param.kind {
                ParamKind::Scalar(cell) | ParamKind::Bytes(Some(cell)) => scalar(cell, text),
                ParamKind::Bytes(None) => {
                    Err(usage(format!("the kernel does not state its type; write it in front, as in u32:{text}")))
                }
                _ => Err(usage(format!("it must be {}", describe_param(param)))),
            },
            _ if Path::new(text).exists() => file(),
            Some((ty, value)) if !value.contains(':') => scalar(parse_cell(ty).map_err(usage)?, value),
            _ => Err(usage("it is neither a file nor a known form")
                .note("the forms are like x.npy, zeros:f32:1024, iota:u32:8x8, random:f32:64, empty:u8:16, same:0,")
                .note("f32:2.5, 7, hex:00ff, group:4096 and null")),
        }
    }

    /// Any value that `param` accepts.
    pub fn placeholder(param: &Param) -> Self {
        match param.kind {
            ParamKind::Buffer(_) => Self::Null,
            ParamKind::Scalar(_) | ParamKind::Bytes(_) => Self::Bytes(vec![0; param.size as usize]),
            ParamKind::GroupOffset { .. } => Self::Group(0),
        }
    }

    pub fn copy_to(&self, device: &Device) -> Result<Self> {
        Ok(match *self {
            Self::Array(ref array) => Self::Array(array.copy_to(device)?),
            Self::Same(index) => Self::Same(index),
            Self::Scalar(number) => Self::Scalar(number),
            Self::Bytes(ref bytes) => Self::Bytes(bytes.clone()),
            Self::Group(bytes) => Self::Group(bytes),
            Self::Null => Self::Null,
        })
    }
}

fn scalar(cell: Cell, text: &str) -> Result<Given> {
    Number::parse(cell, text).map(Given::Scalar).map_err(usage)
}

fn hex(digits: &str) -> Option<Vec<u8>> {
    let digit = |byte: u8| char::from(byte).to_digit(16).map(|digit| digit as u8);
    let (pairs, []) = digits.as_bytes().as_chunks() else {
        return None;
    };
    pairs
        .iter()
        .map(|&[high, low]| Some(digit(high)? << 4 | digit(low)?))
        .collect()
}

/// A buffer of `TYPE:SHAPE`. Random ones differ by the argument's position.
fn generate(fill: &str, rest: &str, device: &Device, seed: u64, position: usize) -> Result<Array> {
    let wrong = || {
        usage(format!(
            "give a type and a shape, as in {fill}:f32:1024 or {fill}:u8:64x64"
        ))
    };
    let (ty, shape) = rest.split_once(':').ok_or_else(wrong)?;
    let cell = parse_cell(ty).map_err(usage)?;
    let shape = shape
        .split('x')
        .map(str::parse)
        .collect::<Result<_, _>>()
        .map_err(|_| wrong())?;
    let array = if fill == "empty" {
        Array::unwritten
    } else {
        Array::zeros
    }(device, cell, shape)?;
    let mut rng =
        fastrand::Rng::with_seed(fastrand::Rng::with_seed(seed).u64(..) ^ position as u64);
    match fill {
        "iota" => array.fill(|index| Number::from_index(cell, index).bits),
        "random" => array
            .fill(|_| Number::from_float(cell, rng.f64()).map_or_else(|| rng.u64(..), |x| x.bits)),
        _ => {}
    }
    Ok(array)
}
