//! The global variables of a code object.

use crate::{Buffer, Element, Error, ErrorKind, Module, Result, names};
use std::fmt;
use std::marker::PhantomData;

/// A `__device__` or `__constant__` variable, seen as an array of `T`; see [`Module::variable`].
///
/// It keeps its module alive. The host may write one that kernels can only read. As with a [`Buffer`], using it
/// during a launch is safe, but which values either side then sees is unspecified.
pub struct Variable<T> {
    image: Buffer<u8>,
    offset: usize,
    len: usize,
    _module: Module,
    element: PhantomData<T>,
}

impl Module {
    /// The symbols of its global variables.
    pub fn variable_names(&self) -> impl Iterator<Item = &str> {
        let objects = self.contents().code_objects().iter();
        let variables = objects.flat_map(|loaded| &loaded.object.variables);
        variables.map(|variable| variable.name.as_str())
    }

    /// The global variable called `name`, which may be a symbol or a name in C++. Its size must be a multiple
    /// of the size of `T`; `u8` serves for a struct.
    pub fn variable<T: Element>(&self, name: &str) -> Result<Variable<T>> {
        let refuse = |why: String| Error::new(ErrorKind::Usage, format!("{} {why}", self.name()));

        let mut all = Vec::new();
        let mut symbols = Vec::new();
        for loaded in self.contents().code_objects() {
            for variable in &loaded.object.variables {
                all.push((loaded, variable));
                symbols.push(variable.name.as_str());
            }
        }

        let found = names::find(&symbols, name);
        let (loaded, variable) = match found.len() {
            1 => all[found[0]],
            0 => {
                let error = refuse(format!("has no variable `{name}`"));
                return Err(names::listed(error, &symbols));
            }
            count => return Err(refuse(format!("has {count} variables called `{name}`"))),
        };

        let bytes = variable.size as usize;
        let size = size_of::<T>();
        if !bytes.is_multiple_of(size) {
            let why = format!("has {bytes} bytes in `{name}`, which is no multiple of {size}");
            return Err(refuse(why));
        }

        Ok(Variable {
            image: Buffer::new(loaded.image.clone()),
            offset: variable.offset as usize,
            len: bytes / size,
            _module: self.clone(),
            element: PhantomData,
        })
    }
}

impl<T: Element> Variable<T> {
    /// The number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The device address of the first element, as [`Buffer::address`] gives.
    pub fn address(&self) -> u64 {
        self.image.address() + self.offset as u64
    }

    /// Copies all elements out.
    pub fn read(&self) -> Result<Vec<T>> {
        let mut values = crate::buffer::zeroed(self.len)?;
        self.image
            .read_at(self.offset, bytemuck::cast_slice_mut(&mut values))?;
        Ok(values)
    }

    /// Replaces all elements. `values` must be as long as the variable.
    pub fn write(&self, values: &[T]) -> Result<()> {
        if values.len() != self.len {
            let message = format!(
                "cannot write {} elements over a variable of {}",
                values.len(),
                self.len
            );
            return Err(Error::new(ErrorKind::Usage, message));
        }
        self.image
            .write_at(self.offset, bytemuck::cast_slice(values))
    }
}

impl<T: Element> fmt::Debug for Variable<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Variable([{}; {}] at {:#x})",
            crate::buffer::cell_of::<T>(),
            self.len,
            self.address()
        )
    }
}
