//! Reads what a kernel declares: parameters, arrays, and what it requires of a launch.

use super::body::Parser;
use super::lexer::{Kind, Parsed, Token};
use super::literal;
use super::scope::{Binding, TextType};
use super::words::{HIDDEN, SHARINGS};
use wavejit_ir::limits::*;
use wavejit_ir::{Array, Cell, Extent, Hidden, Image, Param, ParamKind, Place, Sharing, Type};

/// Where a parameter of `size` bytes goes, unless it says otherwise, when those before it end at `end`.
pub fn natural_offset(end: u32, size: u32) -> u32 {
    end.next_multiple_of(1 << size.trailing_zeros().min(3))
}

/// The type of the variable that a parameter is, and the cell that holds it in the argument block.
///
/// A variable is loaded on entry. The untyped kinds are not variables: they describe blocks of raw bytes, which
/// may be too short, and then a load must fault only where the kernel makes it.
pub fn variable_of(kind: ParamKind) -> Option<(TextType, Cell)> {
    match kind {
        ParamKind::Buffer(Some(cell)) => Some((TextType::Pointer(cell), Cell::U64)),
        ParamKind::Scalar(cell) => Some((TextType::Plain(cell.value_type()), cell)),
        ParamKind::Buffer(None) | ParamKind::Bytes(_) | ParamKind::GroupOffset { .. } => None,
    }
}

#[derive(Clone, Copy)]
enum Requirement {
    Workgroup,
    MaxItems,
    WholeWorkgroups,
    WaveSize,
    KernargBytes,
    WholeWaves,
    ShortAddresses,
}

const REQUIREMENTS: [(&str, Requirement); 7] = [
    ("workgroup_size", Requirement::Workgroup),
    ("max_workgroup_items", Requirement::MaxItems),
    ("whole_workgroups", Requirement::WholeWorkgroups),
    ("wave_size", Requirement::WaveSize),
    ("kernarg_bytes", Requirement::KernargBytes),
    ("unstable_whole_waves", Requirement::WholeWaves),
    ("unstable_short_addresses", Requirement::ShortAddresses),
];

impl<'a> Parser<'a, '_> {
    pub fn ty(&mut self) -> Parsed<Type> {
        self.tokens
            .choice("a type", Type::ALL.map(|ty| (ty.name(), ty)))
    }

    pub fn cell(&mut self) -> Parsed<Cell> {
        self.tokens
            .choice("an element type", Cell::ALL.map(|cell| (cell.name(), cell)))
    }

    pub fn parameters(&mut self) -> Parsed<()> {
        self.tokens.expect("(")?;
        loop {
            self.tokens.skip_lines();
            if self.tokens.eat(")") {
                return Ok(());
            }
            self.parameter()?;
            self.tokens.skip_lines();
            if !self.tokens.eat(",") && self.tokens.peek().text != ")" {
                return self.tokens.peek().unexpected("`,` or `)`");
            }
        }
    }

    fn parameter(&mut self) -> Parsed<()> {
        let name = self.tokens.name()?;
        self.tokens.expect(":")?;
        let (kind, size) = self.parameter_kind()?;
        let offset = if self.tokens.eat("unstable_at") {
            self.tokens.count(0..=MAX_KERNARG_BYTES, "an offset")?
        } else {
            natural_offset(self.b.signature.kernarg_bytes, size)
        };
        self.reserve_kernarg(name, offset + size)?;
        self.b.signature.params.push(Param {
            name: name.text.into(),
            offset,
            size,
            kind,
        });
        let Some((ty, cell)) = variable_of(kind).filter(|_| self.scope.is_used(name.text)) else {
            return self.scope.declare(name, Binding::Opaque);
        };
        self.b.at(Place {
            operation: "parameter".into(),
            span: Some(name.span()),
            ..Place::default()
        });
        let value = self.b.load_kernarg(cell, offset);
        self.scope.declare_variable(&mut self.b, name, value, ty)
    }

    fn parameter_kind(&mut self) -> Parsed<(ParamKind, u32)> {
        Ok(if self.tokens.eat("*") {
            (ParamKind::Buffer(Some(self.cell()?)), 8)
        } else if self.tokens.eat("unstable_buffer") {
            (ParamKind::Buffer(None), 8)
        } else if self.tokens.eat("unstable_group_offset") {
            (
                ParamKind::GroupOffset {
                    align: self.tokens.count(1..=u32::MAX, "an alignment")?,
                },
                4,
            )
        } else if self.tokens.eat("unstable_bytes") {
            let size = self.tokens.count(0..=MAX_KERNARG_BYTES, "a size")?;
            (
                ParamKind::Bytes(self.tokens.eat("as").then(|| self.cell()).transpose()?),
                size,
            )
        } else {
            self.cell()
                .map(|cell| (ParamKind::Scalar(cell), cell.size()))?
        })
    }

    fn reserve_kernarg(&mut self, token: Token, end: u32) -> Parsed<()> {
        if end > MAX_KERNARG_BYTES {
            return token.refuse(format!(
                "the arguments are past the limit of {MAX_KERNARG_BYTES} bytes"
            ));
        }
        self.b.signature.kernarg_bytes = self.b.signature.kernarg_bytes.max(end);
        Ok(())
    }

    fn state_once(&mut self, token: Token, what: &'a str) -> Parsed<()> {
        if self.stated.contains(&what) {
            return token.refuse(format!("a kernel may have only one `{what}`"));
        }
        self.stated.push(what);
        Ok(())
    }

    pub fn array(&mut self) -> Parsed<()> {
        let sharing = self.tokens.choice("a kind of array", SHARINGS)?;
        let name = self.tokens.name()?;
        self.tokens.expect(":")?;
        let element = self.cell()?;
        self.tokens.expect("[")?;
        let limit = if sharing == Sharing::Group {
            MAX_GROUP_BYTES
        } else {
            MAX_PRIVATE_BYTES
        };
        let (mut length, mut extent) = (0, Extent::Plus);
        if self.tokens.peek().text != "dynamic" {
            let at_least = self.tokens.eat("max");
            length = self.tokens.count(0..=limit / element.size(), "a length")?;
            if at_least {
                self.tokens.expect(",")?;
                extent = Extent::AtLeast;
            } else if !self.tokens.eat("+") {
                extent = Extent::Fixed;
            }
        }
        if extent != Extent::Fixed {
            let token = self.tokens.peek();
            self.tokens.expect("dynamic")?;
            if sharing == Sharing::Private {
                return token.refuse("only a `group` array can be dynamic");
            }
            self.state_once(token, "dynamic")?;
        }
        self.tokens.expect("]")?;
        let bytes = length * element.size();
        let id = self.b.array(Array {
            name: name.text.into(),
            sharing,
            element,
            bytes,
            extent,
        });
        self.scope.declare(name, Binding::Array(id, element))
    }

    pub fn requirement(&mut self) -> Parsed<()> {
        self.tokens.take();
        let token = self.tokens.peek();
        let requirement = self.tokens.choice("a requirement", REQUIREMENTS)?;
        self.state_once(token, token.text)?;
        let (tokens, signature) = (&mut *self.tokens, &mut self.b.signature);
        match requirement {
            Requirement::Workgroup => {
                let mut size = [1; 3];
                for d in 0..3 {
                    if d == 0 || tokens.eat(",") {
                        let room = MAX_WORKGROUP_ITEMS / size.iter().product::<u32>();
                        size[d] = tokens.count(1..=room, "a size")?;
                    }
                }
                signature.required_workgroup = Some(size);
            }
            Requirement::MaxItems => {
                signature.max_workgroup_items =
                    Some(tokens.count(1..=MAX_WORKGROUP_ITEMS, "a count")?);
            }
            Requirement::WaveSize => {
                signature.wave_size = Some(tokens.count(1..=MAX_WAVE_SIZE, "a size")?)
            }
            Requirement::KernargBytes => {
                signature.kernarg_bytes =
                    tokens.count(signature.kernarg_bytes..=MAX_KERNARG_BYTES, "a size")?;
            }
            Requirement::WholeWorkgroups => signature.whole_workgroups = true,
            Requirement::ShortAddresses => signature.short_addresses = true,
            Requirement::WholeWaves => self.b.whole_waves = true,
        }
        Ok(())
    }

    /// `unstable_image ADDRESS, SIZE, READ_ONLY`
    pub fn image(&mut self) -> Parsed<()> {
        let keyword = self.tokens.take();
        self.state_once(keyword, keyword.text)?;
        let address = literal::bits(self.tokens.take(), Type::U64)?;
        self.tokens.expect(",")?;
        let size = self.tokens.count(0..=u32::MAX, "a size")?;
        self.tokens.expect(",")?;
        let read_only = self.tokens.count(0..=size, "a size")?;
        self.b.signature.image = Some(Image {
            address,
            size,
            read_only,
            pieces: Vec::new(),
        });
        Ok(())
    }

    /// `unstable_data OFFSET, 0xBYTES`
    pub fn data(&mut self) -> Parsed<()> {
        let keyword = self.tokens.take();
        let Some(image) = &mut self.b.signature.image else {
            return keyword.refuse(format!("{keyword} must follow `unstable_image`"));
        };
        let offset = self.tokens.count(0..=image.size, "an offset")?;
        self.tokens.expect(",")?;
        let (token, room) = (self.tokens.take(), (image.size - offset) as usize);
        let byte = |at| u8::from_str_radix(token.text.get(at..at + 2)?, 16).ok();
        let bytes: Option<Vec<u8>> = (2..token.text.len()).step_by(2).map(byte).collect();
        let Some(bytes) = bytes.filter(|bytes| token.text.starts_with("0x") && bytes.len() <= room)
        else {
            return token.unexpected(&format!(
                "`0x` and up to {room} pairs of hexadecimal digits"
            ));
        };
        image.pieces.push((offset, bytes));
        Ok(())
    }

    /// `unstable_hidden KIND [NUMBER] at OFFSET, SIZE`
    pub fn hidden(&mut self) -> Parsed<()> {
        let keyword = self.tokens.take();
        let (make, greatest) = self.tokens.choice("a hidden argument", HIDDEN)?;
        let token = self.tokens.peek();
        let number = if token.kind == Kind::Literal {
            literal::bits(self.tokens.take(), Type::U64)?
        } else {
            0
        };
        if number > greatest {
            return token.unexpected(&format!("a number up to {greatest}"));
        }
        self.tokens.expect("at")?;
        let offset = self.tokens.count(0..=MAX_KERNARG_BYTES, "an offset")?;
        self.tokens.expect(",")?;
        let size = self.tokens.count(1..=8, "a size")?;
        self.b.signature.hidden.push(Hidden {
            offset,
            size,
            kind: make(number),
        });
        self.reserve_kernarg(keyword, offset + size)
    }
}
