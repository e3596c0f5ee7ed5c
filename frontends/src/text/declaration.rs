//! Reads what a kernel declares: parameters, arrays, and what it requires of a launch.

use super::body::Parser;
use super::lexer::{Kind, Parsed, Token};
use super::literal;
use super::scope::{Binding, TextType};
use super::words::{HIDDEN, SHARINGS};
use wavejit_ir::limits::*;
use wavejit_ir::{Array, Cell, Extent, Hidden, Image, Param, ParamKind, Place, Sharing, Type};

const POINTER_BYTES: u32 = 8;
const GROUP_OFFSET_BYTES: u32 = 4;

/// Where a parameter of `size` bytes goes, unless it says otherwise, when those before it end at
/// `end`.
pub fn natural_offset(end: u32, size: u32) -> u32 {
    // It is aligned to the greatest power of two that divides its size, up to 8.
    let align = 1 << size.trailing_zeros().min(3);
    end.next_multiple_of(align)
}

/// The type of the variable that a parameter is, and the cell that holds it in the argument block.
///
/// A variable is loaded on entry. The untyped kinds are not variables: they describe blocks of raw
/// bytes, which may be too short, and then a load must fault only where the kernel makes it.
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
    UnmarkedStores,
}

const REQUIREMENTS: [(&str, Requirement); 8] = [
    ("workgroup_size", Requirement::Workgroup),
    ("max_workgroup_items", Requirement::MaxItems),
    ("whole_workgroups", Requirement::WholeWorkgroups),
    ("wave_size", Requirement::WaveSize),
    ("kernarg_bytes", Requirement::KernargBytes),
    ("unstable_whole_waves", Requirement::WholeWaves),
    ("unstable_short_addresses", Requirement::ShortAddresses),
    ("unstable_unmarked_stores", Requirement::UnmarkedStores),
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

        if !self.scope.is_used(name.text) {
            return self.scope.declare(name, Binding::Opaque);
        }
        let Some((ty, cell)) = variable_of(kind) else {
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

    /// What a parameter is, and its size in the argument block.
    fn parameter_kind(&mut self) -> Parsed<(ParamKind, u32)> {
        if self.tokens.eat("*") {
            return Ok((ParamKind::Buffer(Some(self.cell()?)), POINTER_BYTES));
        }
        if self.tokens.eat("unstable_buffer") {
            return Ok((ParamKind::Buffer(None), POINTER_BYTES));
        }
        if self.tokens.eat("unstable_group_offset") {
            let align = self.tokens.count(1..=u32::MAX, "an alignment")?;
            return Ok((ParamKind::GroupOffset { align }, GROUP_OFFSET_BYTES));
        }
        if self.tokens.eat("unstable_bytes") {
            let size = self.tokens.count(0..=MAX_KERNARG_BYTES, "a size")?;
            let cell = if self.tokens.eat("as") {
                Some(self.cell()?)
            } else {
                None
            };
            return Ok((ParamKind::Bytes(cell), size));
        }

        let cell = self.cell()?;
        Ok((ParamKind::Scalar(cell), cell.size()))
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

    /// `group NAME: CELL[LENGTH]`, or the same with `private`.
    pub fn array(&mut self) -> Parsed<()> {
        let sharing = self.tokens.choice("a kind of array", SHARINGS)?;
        let name = self.tokens.name()?;
        self.tokens.expect(":")?;
        let element = self.cell()?;

        let max_bytes = match sharing {
            Sharing::Group => MAX_GROUP_BYTES,
            Sharing::Private => MAX_PRIVATE_BYTES,
        };
        self.tokens.expect("[")?;
        let (length, extent) = self.array_length(max_bytes / element.size())?;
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

    /// `N`, `dynamic`, `N + dynamic` or `max N, dynamic`. It stops before the word `dynamic`.
    fn array_length(&mut self, max_length: u32) -> Parsed<(u32, Extent)> {
        if self.tokens.peek().text == "dynamic" {
            return Ok((0, Extent::Plus));
        }

        let is_minimum = self.tokens.eat("max");
        let length = self.tokens.count(0..=max_length, "a length")?;
        if is_minimum {
            self.tokens.expect(",")?;
            Ok((length, Extent::AtLeast))
        } else if self.tokens.eat("+") {
            Ok((length, Extent::Plus))
        } else {
            Ok((length, Extent::Fixed))
        }
    }

    /// `require REQUIREMENT`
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
            Requirement::UnmarkedStores => signature.unmarked_atomic_stores = true,
            Requirement::WholeWaves => {
                // Printed machine code states both with this one requirement.
                self.b.signature.amd_abi = true;
                self.b.whole_waves = true;
            }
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

        let token = self.tokens.take();
        let room = (image.size - offset) as usize;
        match hexadecimal_bytes(token.text) {
            Some(bytes) if bytes.len() <= room => {
                image.pieces.push((offset, bytes));
                Ok(())
            }
            _ => token.unexpected(&format!(
                "`0x` and up to {room} pairs of hexadecimal digits"
            )),
        }
    }

    /// `unstable_hidden KIND [NUMBER] at OFFSET, SIZE`
    pub fn hidden(&mut self) -> Parsed<()> {
        let keyword = self.tokens.take();
        let form = self.tokens.choice("a hidden argument", HIDDEN)?;

        let token = self.tokens.peek();
        let number = if token.kind == Kind::Literal {
            literal::bits(self.tokens.take(), Type::U64)?
        } else {
            0
        };
        if number > form.greatest {
            return token.unexpected(&format!("a number up to {}", form.greatest));
        }

        self.tokens.expect("at")?;
        let offset = self.tokens.count(0..=MAX_KERNARG_BYTES, "an offset")?;
        self.tokens.expect(",")?;
        let size = self.tokens.count(1..=8, "a size")?;
        self.b.signature.hidden.push(Hidden {
            offset,
            size,
            kind: (form.make)(number),
        });
        self.reserve_kernarg(keyword, offset + size)
    }
}

/// The bytes that `0x` and pairs of digits spell, in order.
fn hexadecimal_bytes(text: &str) -> Option<Vec<u8>> {
    let digits = text.strip_prefix("0x")?;
    let byte_at = |at| u8::from_str_radix(digits.get(at..at + 2)?, 16).ok();
    (0..digits.len()).step_by(2).map(byte_at).collect()
}
