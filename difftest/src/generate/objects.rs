//! Buffers and arrays. Their sizes are settled last, to fit the accesses exactly, so that a bounds
//! check that is wrong by one byte shows.

use super::address::Pointer;
use super::{Generator, launch, pick};
use crate::Arg;
use fastrand::Rng;
use wavejit_ir::*;

/// The buffer that takes the digests, both as a parameter and as an object.
pub const OUTPUT: usize = 0;
/// The object that is the first buffer of inputs.
const FIRST_INPUT: usize = 1;

#[derive(Clone, Copy, PartialEq)]
pub enum Storage {
    /// The buffer of this parameter.
    Buffer(usize),
    Array(ArrayId, Sharing),
}

/// A buffer or an array.
#[derive(Clone, Copy)]
pub struct Object {
    pub storage: Storage,
    /// Set if only float arithmetic on this cell goes there, and only with small numbers. Elsewhere
    /// it could leave a computed NaN in memory.
    sums: Option<Cell>,
    /// The bytes that the accesses so far need.
    pub end: u32,
}

/// An array, by both of its numbers.
#[derive(Clone, Copy)]
pub struct ArrayObject {
    pub object: usize,
    pub id: ArrayId,
}

impl Generator {
    /// The output, and one or two pointers to inputs, which may alias.
    pub fn declare_memory(&mut self) {
        self.new_buffer(None);

        for _ in 0..self.rng.u32(1..3) {
            let aliases = self.objects.len() > FIRST_INPUT && self.one_in(3);
            let object = if aliases {
                FIRST_INPUT
            } else {
                self.objects.len()
            };
            let position = match self.objects.get(object).map(|object| object.storage) {
                Some(Storage::Buffer(earlier)) => self.parameter(Cell::U64, Arg::Same(earlier)),
                _ => self.new_buffer(None),
            };
            let value = self.load_parameter(position);
            self.pointers.push(Pointer::to_start(value, object));
        }
    }

    /// Adds a buffer as the last object, and gives the position of its parameter.
    pub fn new_buffer(&mut self, sums: Option<Cell>) -> usize {
        let position = self.parameter(Cell::U64, Arg::Buffer(Vec::new()));
        self.objects.push(Object {
            storage: Storage::Buffer(position),
            sums,
            end: 0,
        });
        position
    }

    /// One of the arrays of a kind, perhaps a new one. There are at most two of each.
    pub fn array(&mut self, sharing: Sharing, sums: Option<Cell>) -> ArrayObject {
        let mut known = Vec::new();
        for (object, candidate) in self.objects.iter().enumerate() {
            if let Storage::Array(id, its_sharing) = candidate.storage
                && its_sharing == sharing
                && candidate.sums == sums
            {
                known.push(ArrayObject { object, id });
            }
        }
        if known.len() > 1 || (known.len() == 1 && !self.one_in(6)) {
            return self.pick(&known);
        }

        let object = self.objects.len();
        let id = self.b.array(Array {
            name: format!("a{object}"),
            sharing,
            element: Cell::U8,
            bytes: 0,
            extent: Extent::Fixed,
        });
        self.objects.push(Object {
            storage: Storage::Array(id, sharing),
            sums,
            end: 0,
        });
        ArrayObject { object, id }
    }

    /// Makes an object at least `end` bytes long.
    pub fn need(&mut self, object: usize, end: u32) {
        self.objects[object].end = self.objects[object].end.max(end);
    }

    /// Makes room for `bytes` bytes from wherever `pointer` may point.
    pub fn need_after(&mut self, pointer: Pointer, bytes: u32) {
        for object in pointer.objects {
            self.need(object, pointer.max + bytes);
        }
    }
}

/// Gives each object its size and its bytes, and gives the launch's group bytes. In a reckless
/// program some objects are a little too small.
pub fn fit(
    rng: &mut Rng,
    objects: &[Object],
    reckless: bool,
    kernel: &mut Kernel,
    args: &mut [Arg],
) -> u32 {
    let mut group_bytes = None;
    for (at, object) in objects.iter().enumerate() {
        let mut missing = 0;
        if reckless && rng.u32(..4) == 0 {
            missing = pick(rng, &[1, 1, 4, 8, object.end / 2]);
        }
        let len = object.end.saturating_sub(missing).max(1);

        match object.storage {
            Storage::Buffer(position) => {
                let is_blank = at == OUTPUT || object.sums.is_some();
                fill_buffer(rng, &mut args[position], len as usize, is_blank);
                let cell = if len.is_multiple_of(4) {
                    Cell::U32
                } else {
                    Cell::U8
                };
                kernel.signature.params[position].kind = ParamKind::Buffer(Some(cell));
            }
            Storage::Array(id, sharing) => {
                let array = &mut kernel.arrays[id.0 as usize];
                array.bytes = len;
                if sharing == Sharing::Group && group_bytes.is_none() && rng.u32(..3) == 0 {
                    group_bytes = Some(make_dynamic(rng, array));
                }
            }
        }
    }

    // Parameters that alias have one type.
    for (position, arg) in args.iter().enumerate() {
        if let Arg::Same(earlier) = *arg {
            kernel.signature.params[position].kind = kernel.signature.params[earlier].kind;
        }
    }
    group_bytes.unwrap_or(0)
}

fn fill_buffer(rng: &mut Rng, arg: &mut Arg, len: usize, is_blank: bool) {
    let types = [Type::U32, pick(rng, &Type::ALL), Type::F32];
    let bytes = if is_blank {
        vec![0; len]
    } else {
        launch::bytes(rng, len, &types)
    };
    match arg {
        Arg::Large { tail, .. } => *tail = bytes,
        _ => *arg = Arg::Buffer(bytes),
    }
}

/// Leaves some of an array's size to the launch, and gives the group bytes that restore it.
fn make_dynamic(rng: &mut Rng, array: &mut Array) -> u32 {
    let len = array.bytes;
    array.bytes = pick(rng, &[0, len / 2]);
    array.extent = pick(rng, &[Extent::Plus, Extent::AtLeast]);
    if array.extent == Extent::Plus {
        len - array.bytes
    } else {
        len
    }
}
