//! What each form of `--arg` means: makes its buffers, and lays out its structs and lists.

use super::array::Array;
use super::inputs::{ArgPath, Given, Inputs, Mention, read_bytes};
use super::npy;
use super::number::{Number, looks_like_a_number, parse_cell, parse_hex, whole_number};
use super::syntax::{self, Form, Patch, Value};
use crate::{Device, Error, ErrorKind, Result};
use std::path::Path;
use wavejit_ir::{Cell, Param, ParamKind};
use wavejit_memory::Label;
use wavejit_runtime::describe_param;

/// The bytes of a `bytes:` file, which is held on the host.
const MAX_RAW_FILE_BYTES: u64 = 1 << 28;

fn usage(why: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Usage, why)
}

/// Adds the argument for one parameter to the inputs that come before it.
pub struct Builder<'a> {
    pub inputs: &'a mut Inputs,
    pub device: &'a Device,
    pub param: &'a Param,
    pub seed: u64,
}

/// A value as memory holds it.
struct Field {
    bytes: Vec<u8>,
    align: usize,
    /// Its type, if it is one number or one pointer.
    cell: Option<Cell>,
}

impl Field {
    fn of_number(Number { cell, bits }: Number) -> Self {
        let size = cell.size() as usize;
        Self {
            bytes: bits.to_le_bytes()[..size].to_vec(),
            align: size,
            cell: Some(cell),
        }
    }

    fn of_address(bits: u64) -> Self {
        let cell = Cell::U64;
        Self::of_number(Number { cell, bits })
    }

    /// As in C: each field starts at a multiple of its alignment, and the whole is padded to the largest.
    fn of_struct(fields: &[Field]) -> Self {
        let mut bytes = Vec::new();
        let mut align = 1;
        for field in fields {
            bytes.resize(bytes.len().next_multiple_of(field.align), 0);
            bytes.extend(&field.bytes);
            align = align.max(field.align);
        }
        bytes.resize(bytes.len().next_multiple_of(align), 0);
        Self {
            bytes,
            align,
            cell: None,
        }
    }
}

impl Builder<'_> {
    pub fn argument(&mut self, text: &str, index: usize) -> Result<Given> {
        let value = syntax::parse(text).map_err(usage)?;
        let stated = match self.param.kind {
            ParamKind::Scalar(cell) => Some(cell),
            ParamKind::Bytes(cell) => cell,
            _ if matches!(value.form, Form::Simple(text) if looks_like_a_number(text)) => {
                return Err(self.wrong_kind());
            }
            _ => None,
        };
        let given = self.value(&value, &ArgPath::of_argument(index), stated)?;

        // The launch checks the type of a buffer, but sees only an address of one that has an offset.
        if let Given::Pointer { buffer, offset } = given
            && let Some(wanted) = self.element_type()
            && offset > 0
            && self.inputs.buffers[buffer].cell != wanted
        {
            return Err(self.wrong_kind());
        }
        Ok(given)
    }

    fn wrong_kind(&self) -> Error {
        usage(format!("it must be {}", describe_param(self.param)))
    }

    /// What the parameter points at, if the kernel says.
    fn element_type(&self) -> Option<Cell> {
        match self.param.kind {
            ParamKind::Buffer(cell) => cell,
            _ => None,
        }
    }

    /// Builds the value at `path`. A bare number there has the type `stated`.
    fn value(&mut self, value: &Value<'_>, path: &ArgPath, stated: Option<Cell>) -> Result<Given> {
        let given = match &value.form {
            Form::Simple(text) => self.simple(text, path, stated)?,
            Form::Struct(values) => {
                let Field { bytes, align, .. } =
                    Field::of_struct(&self.fields(values, path, None)?);
                Given::Bytes { bytes, align }
            }
            Form::List(values) => self.list(values, path)?,
            Form::Patched { base, patches } => self.patched(base, patches, path)?,
        };

        let Some(offset) = value.offset else {
            return Ok(given);
        };
        let Given::Pointer { buffer, .. } = given else {
            return Err(usage("only a buffer takes an offset"));
        };
        let len = self.inputs.buffers[buffer].bytes().len();
        if offset > len {
            return Err(usage(format!(
                "offset {offset} is past the end of a buffer of {len} bytes"
            )));
        }
        Ok(Given::Pointer { buffer, offset })
    }

    fn field(&mut self, value: &Value<'_>, path: &ArgPath, stated: Option<Cell>) -> Result<Field> {
        Ok(match self.value(value, path, stated)? {
            Given::Pointer { buffer, offset } => {
                Field::of_address(self.inputs.address(buffer, offset))
            }
            Given::Null => Field::of_address(0),
            Given::Scalar(number) => Field::of_number(number),
            Given::Bytes { bytes, align } => Field {
                bytes,
                align,
                cell: None,
            },
            Given::Group(_) => return Err(usage("group memory must be an argument of its own")),
        })
    }

    fn fields(
        &mut self,
        values: &[Value<'_>],
        parent: &ArgPath,
        stated: Option<Cell>,
    ) -> Result<Vec<Field>> {
        let mut fields = Vec::new();
        for (position, value) in values.iter().enumerate() {
            fields.push(self.field(value, &parent.child(position), stated)?);
        }
        Ok(fields)
    }

    /// A buffer that holds `values`. It has their type if they share one, and is otherwise bytes.
    fn list(&mut self, values: &[Value<'_>], path: &ArgPath) -> Result<Given> {
        let stated = self.element_type().filter(|_| !path.is_inner());
        let fields = self.fields(values, path, stated)?;
        let first = fields.first().map_or(stated, |field| field.cell);
        let shared = first.filter(|_| fields.iter().all(|field| field.cell == first));
        let cell = shared.unwrap_or(Cell::U8);

        let bytes = Field::of_struct(&fields).bytes;
        let len = bytes.len() as u64 / u64::from(cell.size());
        let array = Array::zeros(self.device, cell, vec![len])?;
        array.bytes().write(0, &bytes);
        Ok(self.add_buffer(array, path))
    }

    /// `base` with values written over it. It exists before they do, so they can point into it.
    fn patched(&mut self, base: &str, patches: &[Patch<'_>], path: &ArgPath) -> Result<Given> {
        let mut given = self.simple(base, path, None)?;
        let len = match &given {
            Given::Pointer { buffer, .. } if !base.starts_with("same:") => {
                self.inputs.buffers[*buffer].bytes().len()
            }
            Given::Bytes { bytes, .. } => bytes.len() as u64,
            _ => return Err(usage("only a new buffer, hex: or bytes: can be patched")),
        };

        for (position, Patch { at, value }) in patches.iter().enumerate() {
            let field = self.field(value, &path.child(position), None)?;
            let size = field.bytes.len();
            if at.saturating_add(size as u64) > len {
                return Err(usage(format!(
                    "{size} bytes at offset {at} pass the end of `{base}`, which has {len}"
                )));
            }

            if let Given::Pointer { buffer, .. } = given {
                self.inputs.buffers[buffer].bytes().write(*at, &field.bytes);
            } else if let Given::Bytes { bytes, .. } = &mut given {
                bytes[*at as usize..][..size].copy_from_slice(&field.bytes);
            }
        }
        Ok(given)
    }

    fn simple(&mut self, text: &str, path: &ArgPath, stated: Option<Cell>) -> Result<Given> {
        let unaligned = |bytes| Given::Bytes { bytes, align: 1 };
        let is_file = Path::new(text).exists();

        match text.split_once(':') {
            Some(("bytes", file)) if !is_file => {
                self.inputs.files.push(file.into());
                read_bytes(Path::new(file), MAX_RAW_FILE_BYTES).map(unaligned)
            }
            _ if text.ends_with(".npy") => self.file(text, path),
            Some((fill @ ("zeros" | "empty" | "iota" | "random"), rest)) => {
                let array = self.generate(fill, rest, path)?;
                Ok(self.add_buffer(array, path))
            }
            Some(("hex", digits)) => parse_hex(digits).map(unaligned).map_err(usage),
            Some(("group", bytes)) => whole_number(bytes)
                .map(Given::Group)
                .ok_or_else(|| usage("give a number of bytes")),
            Some(("same", earlier)) => self.same(earlier, path),
            None if text.eq_ignore_ascii_case("null") => Ok(Given::Null),
            None if looks_like_a_number(text) => match stated {
                Some(cell) => scalar(cell, text),
                None => Err(usage(format!(
                    "the kernel does not state its type; write it in front, as in u32:{text}"
                ))),
            },
            _ if is_file => self.file(text, path),
            Some((ty, value)) if !value.contains(':') => {
                scalar(parse_cell(ty).map_err(usage)?, value)
            }
            _ => Err(unknown_form(text, path)),
        }
    }

    fn file(&mut self, name: &str, path: &ArgPath) -> Result<Given> {
        let mut array = npy::read(self.device, Path::new(name))?;
        if array.cell == Cell::U16 && self.element_type() == Some(Cell::Bf16) && !path.is_inner() {
            array.cell = Cell::Bf16;
        }
        self.inputs.files.push(name.into());
        Ok(self.add_buffer(array, path))
    }

    fn same(&mut self, earlier: &str, path: &ArgPath) -> Result<Given> {
        let earlier = earlier.parse::<ArgPath>().ok();
        let Some(&Mention { buffer, .. }) = earlier.and_then(|at| self.inputs.mentions.get(&at))
        else {
            return Err(usage(
                "give the position of an earlier argument that is a buffer",
            ));
        };

        let is_listed = !path.is_inner();
        self.inputs
            .mentions
            .insert(path.clone(), Mention { buffer, is_listed });
        Ok(Given::Pointer { buffer, offset: 0 })
    }

    fn add_buffer(&mut self, array: Array, path: &ArgPath) -> Given {
        // A fault names a buffer after the parameter that points at it, and an inner buffer has none.
        if path.is_inner()
            && let Some(name) = path.name(self.param)
        {
            let argument = path.argument;
            array.bytes().set_label(Label { name, argument });
        }

        let buffer = self.inputs.buffers.len();
        let is_listed = true;
        self.inputs.buffers.push(array);
        self.inputs
            .mentions
            .insert(path.clone(), Mention { buffer, is_listed });
        Given::Pointer { buffer, offset: 0 }
    }

    /// A buffer of `TYPE:SHAPE`.
    fn generate(&self, fill: &str, type_and_shape: &str, path: &ArgPath) -> Result<Array> {
        let malformed = || {
            usage(format!(
                "give a type and a shape, as in {fill}:f32:1024 or {fill}:u8:64x64"
            ))
        };
        let (ty, shape) = type_and_shape.split_once(':').ok_or_else(malformed)?;
        let cell = parse_cell(ty).map_err(usage)?;
        let shape: Option<Vec<u64>> = shape.split(['x', 'X', '×']).map(whole_number).collect();
        let shape = shape.ok_or_else(malformed)?;

        if fill == "empty" {
            return Array::unwritten(self.device, cell, shape);
        }
        let array = Array::zeros(self.device, cell, shape)?;
        if fill == "iota" {
            array.fill(|index| Number::from_index(cell, index).bits);
        } else if fill == "random" {
            let mut rng = self.rng_for(path);
            array.fill(|_| match Number::from_float(cell, rng.f64()) {
                Some(float) => float.bits,
                None => rng.u64(..),
            });
        }
        Ok(array)
    }

    /// Each path has its own random numbers, whatever the other arguments are.
    fn rng_for(&self, path: &ArgPath) -> fastrand::Rng {
        let mut rng = fastrand::Rng::with_seed(self.seed);
        for position in path.positions() {
            rng = fastrand::Rng::with_seed(rng.u64(..) ^ position as u64);
        }
        rng
    }
}

fn scalar(cell: Cell, text: &str) -> Result<Given> {
    Number::parse(cell, text).map(Given::Scalar).map_err(usage)
}

fn unknown_form(text: &str, path: &ArgPath) -> Error {
    let subject = if path.is_inner() {
        format!("`{text}`")
    } else {
        "it".into()
    };
    usage(format!("{subject} is neither a file nor a known form"))
        .note("the forms are like x.npy, zeros:f32:1024, iota:u32:8x8, random:f32:64, empty:u8:16, same:0,")
        .note("f32:2.5, 7, hex:00ff, bytes:FILE, group:4096, null, {x.npy, u32:8} and [a.npy, b.npy]")
}
