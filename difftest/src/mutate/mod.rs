//! Mutants: kernels of real code objects with a few instructions changed. This file has the corpus that they come
//! from, and the way from a seed to a case.

mod edit;
mod launch;

use crate::generate::{launch::options, pick};
use crate::{Case, Ending, Engine};
use edit::Listing;
use fastrand::Rng;
use rayon::prelude::*;
use std::sync::{Arc, OnceLock};
use wavejit_frontends::amdgpu::{CodeObject, Container, Isa};
use wavejit_ir::{Image, Kernel, address};
use wavejit_runtime::CodeOrigin;

/// Where the code object lies: where a device puts the first thing that it loads, so that a saved mutant runs.
const IMAGE_ADDRESS: u64 = (address::FIRST_WINDOW as u64) << address::WINDOW_BITS;
/// Kernels with more instructions than this are picked less often, so that each kernel gets about the same time.
const SMALL_KERNEL: u32 = 64;
/// A mutant is endless after this many polls of the interpreter, each some thousands of operations.
pub(crate) const MUTANT_POLLS: u32 = 400;
/// The launches that are made up for each kernel, and how many of them are kept.
const LAUNCHES_TRIED: u64 = 12;
const LAUNCHES_KEPT: usize = 4;

/// The kernels to mutate.
#[derive(Default)]
pub struct Corpus {
    originals: Vec<Original>,
}

/// A kernel as it was compiled.
struct Original {
    file_name: Arc<str>,
    object: Arc<CodeObject>,
    /// Its position in the object's metadata.
    position: usize,
    /// Worked out on first use, so that a worker starts at once after a crash.
    study: OnceLock<Result<Study, String>>,
}

/// What mutating a kernel needs to know of it.
struct Study {
    listing: Listing,
    launches: Vec<Case>,
}

/// A code object with one kernel changed.
pub struct Mutant {
    /// Which kernel, and what was done to it, in words.
    pub story: String,
    /// The whole object.
    pub file: Arc<[u8]>,
    position: usize,
    /// The original kernel, in the launch that the mutant gets.
    launch: Case,
}

impl Corpus {
    /// Adds the kernels of a code object, an offload bundle or a HIP binary, or says why it has none.
    pub fn add(&mut self, name: &str, file: &[u8]) -> Result<(), String> {
        if !Container::is_one(file) {
            return Err(format!("{name}: it is not an AMDGPU code object"));
        }
        let container = Container::open(file).map_err(|why| format!("{name}: {why}"))?;
        for bytes in container.objects {
            let object = CodeObject::parse(name, bytes).map_err(|error| error.to_string())?;
            let object = Arc::new(object);
            for position in 0..object.metadata.kernels.len() {
                self.originals.push(Original {
                    file_name: name.into(),
                    object: object.clone(),
                    position,
                    study: OnceLock::new(),
                });
            }
        }
        Ok(())
    }

    /// Per kernel, whether it can be mutated, or else why not.
    pub fn survey(&self) -> Vec<Result<(), String>> {
        let verdict = |original: &Original| original.study().map(drop).map_err(String::clone);
        self.originals.par_iter().map(verdict).collect()
    }

    /// The mutant that `seed` stands for. Some kernel must pass [`Corpus::survey`].
    pub fn mutant(&self, seed: u64) -> Mutant {
        let mut rng = Rng::with_seed(seed);
        let (original, study) = self.pick(&mut rng, None);
        let mut launch = study.launches[rng.usize(..study.launches.len())].clone();
        launch.options = options(&mut rng);

        let mut file = original.object.image.file().to_vec();
        let mut edits = Vec::new();
        for _ in 0..pick(&mut rng, &[1, 1, 1, 2, 2, 3, 5]) {
            // The same bytes mean something else in another instruction set.
            let (_, donor) = self.pick(&mut rng, Some(original.object.image.isa));
            edits.push(study.listing.edit(&mut rng, &mut file, &donor.listing));
        }
        Mutant {
            story: format!(
                "`{}` of {}, with {}",
                launch.kernel.name,
                original.file_name,
                edits.join(", ")
            ),
            file: file.into(),
            position: original.position,
            launch,
        }
    }

    /// A kernel that can be mutated, and is in `isa` if that is given.
    fn pick(&self, rng: &mut Rng, isa: Option<Isa>) -> (&Original, &Study) {
        loop {
            let original = &self.originals[rng.usize(..self.originals.len())];
            if isa.is_none_or(|isa| isa == original.object.image.isa)
                && let Ok(study) = original.study()
                && rng.u32(..study.listing.len() as u32) < SMALL_KERNEL
            {
                return (original, study);
            }
        }
    }
}

impl Mutant {
    /// What the checker needs in order to lift it for itself.
    pub fn origin(&self) -> Result<CodeOrigin, String> {
        let object = CodeObject::parse("mutant", self.file.clone());
        Ok(CodeOrigin {
            object: Arc::new(object.map_err(|error| error.to_string())?),
            position: self.position,
            image_address: IMAGE_ADDRESS,
        })
    }

    /// The mutant in its launch, or why the lifter refuses it.
    pub fn lift(&self) -> Result<Case, String> {
        Ok(Case {
            kernel: lift(&self.origin()?.object, self.position)?,
            ..self.launch.clone()
        })
    }
}

impl Original {
    fn study(&self) -> Result<&Study, &String> {
        let study = self.study.get_or_init(|| {
            let kernel = lift(&self.object, self.position)?;
            let title = format!("{}: kernel `{}`", self.file_name, kernel.name);
            let listing = Listing::of(&self.object, &kernel);
            if listing.len() == 0 {
                return Err(format!("{title} has no instructions"));
            }
            let launches = launches(&kernel).map_err(|why| format!("{title} {why}"))?;
            Ok(Study { listing, launches })
        });
        study.as_ref()
    }
}

/// A few launches of `kernel`. One that faults hides its bytes from the comparison, so it is a last resort.
fn launches(kernel: &Arc<Kernel>) -> Result<Vec<Case>, String> {
    let (mut finishing, mut faulting) = (Vec::new(), None);
    let mut trouble = "runs for too long with made-up arguments".to_owned();
    for seed in 0..LAUNCHES_TRIED {
        let case = launch::make_up(&mut Rng::with_seed(seed), kernel);
        // Half of a mutant's allowance, so that it may take longer than the original.
        let run = case.try_with_dispatch(|dispatch| {
            Engine::Interpreter
                .run_within(MUTANT_POLLS / 2, kernel, &case.options, dispatch)
                .0
        });
        match run.map(|(ending, _)| ending) {
            Ok(Ending::Finished) => finishing.push(case),
            // If the interpreter panics, the mutants will report that.
            Ok(Ending::Fault(_) | Ending::Failed(_)) => faulting = Some(case),
            Ok(Ending::Endless) => {}
            Err(why) => trouble = format!("cannot be launched: {why}"),
        }
        if finishing.len() == LAUNCHES_KEPT {
            break;
        }
    }
    if finishing.is_empty() {
        finishing.push(faulting.ok_or(trouble)?);
    }
    Ok(finishing)
}

/// Lifts a kernel, together with its object's memory if it can reach that.
fn lift(object: &CodeObject, position: usize) -> Result<Arc<Kernel>, String> {
    let mut kernel = object
        .lift(position, IMAGE_ADDRESS)
        .map_err(|error| error.to_string())?;

    // The program counter is machine code's only way to its own image.
    if kernel
        .places
        .iter()
        .any(|place| place.operation.starts_with("s_getpc"))
    {
        let mut pieces = Vec::new();
        object.image.load(IMAGE_ADDRESS, |offset, bytes| {
            if !bytes.is_empty() {
                pieces.push((offset as u32, bytes.to_vec()));
            }
        });
        kernel.signature.image = Some(Image {
            address: IMAGE_ADDRESS,
            size: object.image.size() as u32,
            read_only: object.image.read_only() as u32,
            pieces,
        });
    }
    Ok(Arc::new(kernel))
}
