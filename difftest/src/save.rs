//! Saves a mismatch as files, with the command that shows it again.

use crate::{Arg, Case, Check, Mismatch};
use npyz::WriterBuilder;
use std::io::{Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::{fs, io};
use wavejit_frontends::text;
use wavejit_ir::{Cell, Param, ParamKind};
use wavejit_jit::Target;

impl Mismatch {
    /// Writes the kernel and its inputs into `folder`, and gives the command, which also ends the
    /// kernel's file. `mutated` are the files of the run's corpus, if it had one.
    pub fn save(&self, folder: &Path, mutated: &[PathBuf]) -> io::Result<String> {
        fs::create_dir_all(folder)?;
        let stem = format!("seed-{}", self.seed);
        let kernel = folder.join(format!("{stem}.sfir"));
        if let Some(mutant) = &self.mutant {
            fs::write(folder.join(format!("{stem}.hsaco")), &mutant.file)?;
        }

        let command = match &self.case {
            Some(case) if self.check == Check::Jit => {
                let flags = launch_flags(case, folder, &stem)?;
                format!("wavejit diff {} {}", quoted(&kernel), flags.join(" "))
            }
            _ => {
                let mut command = format!("wavejit fuzz --seed {} --count 1", self.seed);
                if !mutated.is_empty() {
                    let files: Vec<_> = mutated.iter().map(|file| quoted(file)).collect();
                    command += &format!(" --mutate {}", files.join(" "));
                }
                command
            }
        };

        if let Some(case) = &self.case {
            let lines = self.difference.lines().chain(command.lines());
            let notes: String = lines.map(|line| format!("// {line}\n")).collect();
            fs::write(kernel, format!("{}\n{notes}", text::print(&case.kernel)))?;
        }
        Ok(command)
    }
}

/// Saves the buffers in files whose names start with `stem`, and gives the flags of the launch.
fn launch_flags(case: &Case, folder: &Path, stem: &str) -> io::Result<Vec<String>> {
    let geometry = &case.geometry;
    let list = |sizes: [u32; 3]| {
        sizes.map(|size| size.to_string())[..geometry.dimensions.into()].join(",")
    };
    let mut flags = vec![
        format!("--grid {}", list(geometry.grid)),
        format!("--workgroup {}", list(geometry.workgroup)),
        format!("--wave-size {}", geometry.wave_size),
    ];
    if geometry.offset != [0; 3] {
        flags.push(format!("--offset {}", list(geometry.offset)));
    }
    if case.group_bytes != 0 {
        flags.push(format!("--group-bytes {}", case.group_bytes));
    }

    let params = &case.kernel.signature.params;
    for (position, (param, arg)) in params.iter().zip(&case.args).enumerate() {
        let path = folder.join(format!("{stem}-arg{position}.npy"));
        flags.push(format!("--arg {}", argument(param, arg, &path)?));
    }

    for optimisation in &case.options.disabled {
        flags.push(format!("--disable {}", optimisation.name()));
    }
    match case.options.target {
        Target::NoAvx512 => flags.push("--target no-avx512".into()),
        Target::NoAvx2 => flags.push("--target no-avx2".into()),
        _ => {}
    }
    // Even the widest is named: the machine that reruns the command may have wider.
    flags.push(format!(
        "--vector-bits {}",
        case.options.vector_bits().get()
    ));
    Ok(flags)
}

/// The value of `--arg`. A buffer that is not all zeros is saved at `path`.
fn argument(param: &Param, arg: &Arg, path: &Path) -> io::Result<String> {
    let cell = match param.kind {
        ParamKind::Buffer(Some(cell)) | ParamKind::Scalar(cell) => cell,
        _ => Cell::U32,
    };
    let buffer = |zeros: u64, bytes: &[u8]| {
        let elements = (zeros + bytes.len() as u64) / u64::from(cell.size());
        if bytes.iter().all(|&byte| byte == 0) {
            return Ok(format!("zeros:{cell}:{elements}"));
        }
        let mut file = fs::File::create(path)?;
        if cell == Cell::U32 {
            write_npy_header::<u32>(&mut file, elements)?;
        } else {
            write_npy_header::<u8>(&mut file, elements)?;
        }
        // Seeking leaves a hole, so a large buffer takes no room on disk.
        file.seek(SeekFrom::Current(zeros as i64))?;
        file.write_all(bytes)?;
        Ok(quoted(path))
    };
    match arg {
        Arg::Buffer(bytes) => buffer(0, bytes),
        Arg::Large { zeros, tail } => buffer(*zeros, tail),
        Arg::Same(earlier) => Ok(format!("same:{earlier}")),
        Arg::Scalar(bits) => Ok(format!("{cell}:{bits}")),
        Arg::Group(bytes) => Ok(format!("group:{bytes}")),
        Arg::Bytes(bytes) => {
            let digits: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
            Ok(format!("hex:{digits}"))
        }
    }
}

fn write_npy_header<T: npyz::AutoSerialize>(file: &mut fs::File, elements: u64) -> io::Result<()> {
    let options = npyz::WriteOptions::<T>::new().default_dtype();
    options.shape(&[elements]).writer(file).begin_nd().map(drop)
}

/// `path` as one word of a POSIX shell.
fn quoted(path: &Path) -> String {
    let path = path.display().to_string();
    let is_plain = path
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c));
    if is_plain {
        path
    } else {
        format!("'{}'", path.replace('\'', r"'\''"))
    }
}
