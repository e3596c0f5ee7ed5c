//! The arguments of a launch.

use crate::buffer::cell_of;
use crate::{Buffer, Element};
use smallvec::SmallVec;
use std::fmt;
use wavejit_ir::{Param, ParamKind};
use wavejit_runtime::Argument;

/// One argument. A number or a `&Buffer` converts to it; the other kinds have constructors.
#[derive(Clone, Copy)]
pub struct Arg<'a>(pub(crate) Argument<'a>);

impl<'a> Arg<'a> {
    /// A vector or a struct passed by value. Only its size is checked.
    pub fn bytes(bytes: &'a [u8]) -> Self {
        Self(Argument::Bytes(bytes))
    }

    /// This many bytes of group memory, for an OpenCL `__local` pointer.
    pub fn group(bytes: u32) -> Self {
        Self(Argument::Group(bytes))
    }

    /// A null pointer.
    pub fn null() -> Self {
        Self::address(0)
    }

    /// A pointer into a buffer: [`Buffer::address`] plus some bytes. Accesses through it are checked against
    /// that whole buffer.
    pub fn address(address: u64) -> Self {
        Self(Argument::Address(address))
    }
}

impl<T: Element> From<T> for Arg<'_> {
    fn from(value: T) -> Self {
        let mut bits = [0; 8];
        bits[..size_of::<T>()].copy_from_slice(bytemuck::bytes_of(&value));
        Self(Argument::Scalar(cell_of::<T>(), u64::from_le_bytes(bits)))
    }
}

impl<'a, T: Element> From<&'a Buffer<T>> for Arg<'a> {
    fn from(buffer: &'a Buffer<T>) -> Self {
        Self(Argument::Buffer(&buffer.raw, cell_of::<T>()))
    }
}

impl fmt::Debug for Arg<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Arg({})", self.0)
    }
}

/// All explicit arguments of a launch, in order.
///
/// A tuple of up to 16 things that convert to [`Arg`] converts to it. For a list that is known only at run
/// time, pass a slice or a `Vec` of `Arg`, or collect an iterator.
#[derive(Clone)]
pub struct Args<'a>(pub(crate) Form<'a>);

type List<'a> = SmallVec<[Argument<'a>; 10]>;

#[derive(Clone)]
#[expect(
    clippy::large_enum_variant,
    reason = "the list is inline so that a tiny launch need not allocate it"
)]
pub(crate) enum Form<'a> {
    List(List<'a>),
    Packed(&'a [u8]),
    Arena(&'a wavejit_memory::Buffer, &'a [u8]),
}

impl<'a> Args<'a> {
    /// An argument block that has each of the kernel's [parameters](crate::Kernel::parameters) in its place. A
    /// pointer is a device address, and a `__local` pointer is the bytes that it asks for. The rest is ignored.
    pub fn packed(block: &'a [u8]) -> Self {
        Self(Form::Packed(block))
    }

    /// SFIR v1's raw form: `arena` is all of global memory, from address 0, and `kernarg` is the argument block.
    pub fn arena<T: Element>(arena: &'a Buffer<T>, kernarg: &'a [u8]) -> Self {
        Self(Form::Arena(&arena.raw, kernarg))
    }
}

/// The arguments in a packed block, unless it ends too soon.
pub(crate) fn unpack<'a>(params: &[Param], block: &'a [u8]) -> Option<List<'a>> {
    let argument = |param: &Param| {
        let rest = block.get(param.offset as usize..)?;
        Some(match param.kind {
            ParamKind::Buffer(_) => Argument::Address(u64::from_le_bytes(*rest.first_chunk()?)),
            ParamKind::GroupOffset { .. } => {
                Argument::Group(u32::from_le_bytes(*rest.first_chunk()?))
            }
            ParamKind::Scalar(_) | ParamKind::Bytes(_) => {
                Argument::Bytes(rest.get(..param.size as usize)?)
            }
        })
    };
    params.iter().map(argument).collect()
}

impl<'a> FromIterator<Arg<'a>> for Args<'a> {
    fn from_iter<I: IntoIterator<Item = Arg<'a>>>(args: I) -> Self {
        Self(Form::List(args.into_iter().map(|arg| arg.0).collect()))
    }
}

impl<'a> From<&[Arg<'a>]> for Args<'a> {
    fn from(args: &[Arg<'a>]) -> Self {
        args.iter().copied().collect()
    }
}

impl<'a> From<Vec<Arg<'a>>> for Args<'a> {
    fn from(args: Vec<Arg<'a>>) -> Self {
        args.into_iter().collect()
    }
}

impl From<()> for Args<'_> {
    fn from((): ()) -> Self {
        Self::from_iter([])
    }
}

macro_rules! tuples {
    () => {};
    ($($ty:ident $value:ident),+) => {
        impl<'a, $($ty: Into<Arg<'a>>),+> From<($($ty,)+)> for Args<'a> {
            fn from(($($value,)+): ($($ty,)+)) -> Self {
                Self::from_iter([$($value.into()),+])
            }
        }
        tuples!(@rest $($ty $value),+);
    };
    (@rest $first:ident $unused:ident $(, $ty:ident $value:ident)*) => { tuples!($($ty $value),*); };
}
tuples!(A a, B b, C c, D d, E e, F f, G g, H h, I i, J j, K k, L l, M m, N n, O o, P p);

impl fmt::Debug for Args<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Form::List(list) => f
                .debug_list()
                .entries(list.iter().copied().map(Arg))
                .finish(),
            Form::Packed(block) => write!(f, "Packed({} bytes)", block.len()),
            Form::Arena(arena, _) => write!(f, "Arena({} bytes)", arena.allocation().len()),
        }
    }
}
