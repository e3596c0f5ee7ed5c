//! Saves a mismatch as files, with the command that shows it again.

use crate::{Arg, Check, Mismatch};
use npyz::WriterBuilder;
use std::path::Path;
use std::{fs, io};
use wavejit_frontends::text;
use wavejit_ir::{Cell, ParamKind};
use wavejit_jit::Target;

impl Mismatch {
    /// Writes the kernel and its inputs into `folder`, and gives the command, which also ends the kernel's file.
    pub fn save(&self, folder: &Path) -> io::Result<String> {
        fs::create_dir_all(folder)?;
        let kernel = folder.join(format!("seed-{}.sfir", self.seed));
        let command = match self.check {
            Check::Jit => format!(
                "wavejit diff {} {}",
                quoted(&kernel),
                self.launch(folder)?.join(" ")
            ),
            Check::Text | Check::Aarch64 => format!("wavejit fuzz --seed {} --count 1", self.seed),
        };
        let notes: String = self
            .difference
            .lines()
            .chain(command.lines())
            .map(|line| format!("// {line}\n"))
            .collect();
        fs::write(
            kernel,
            format!("{}\n{notes}", text::print(&self.case.kernel)),
        )?;
        Ok(command)
    }

    /// Saves the buffers, and gives the flags of the launch.
    fn launch(&self, folder: &Path) -> io::Result<Vec<String>> {
        let (case, geometry) = (&self.case, &self.case.geometry);
        let list = |sizes: [u32; 3]| {
            sizes.map(|size| size.to_string())[..geometry.dimensions.into()].join(",")
        };
        let mut flags = vec![
            format!(
                "--grid {} --workgroup {}",
                list(geometry.grid),
                list(geometry.workgroup)
            ),
            format!("--wave-size {}", geometry.wave_size),
        ];
        flags.extend(
            (geometry.offset != [0; 3]).then(|| format!("--offset {}", list(geometry.offset))),
        );
        flags
            .extend((case.group_bytes != 0).then(|| format!("--group-bytes {}", case.group_bytes)));
        for (position, (param, arg)) in case
            .kernel
            .signature
            .params
            .iter()
            .zip(&case.args)
            .enumerate()
        {
            let value = match (arg, param.kind) {
                (Arg::Same(earlier), _) => format!("same:{earlier}"),
                (Arg::Scalar(bits), ParamKind::Scalar(cell)) => format!("{cell}:{bits}"),
                (Arg::Buffer(bytes), ParamKind::Buffer(Some(cell)))
                    if bytes.iter().all(|&byte| byte == 0) =>
                {
                    format!("zeros:{cell}:{}", bytes.len() / cell.size() as usize)
                }
                (Arg::Buffer(bytes), ParamKind::Buffer(Some(cell))) => {
                    let path = folder.join(format!("seed-{}-arg{position}.npy", self.seed));
                    if cell == Cell::U32 {
                        write_npy(
                            &path,
                            bytes
                                .as_chunks()
                                .0
                                .iter()
                                .map(|&word| u32::from_le_bytes(word)),
                        )?;
                    } else {
                        write_npy(&path, bytes.iter().copied())?;
                    }
                    quoted(&path)
                }
                _ => unreachable!("generated parameters are unsigned scalars and typed buffers"),
            };
            flags.push(format!("--arg {value}"));
        }
        flags.extend(
            case.options
                .disabled
                .iter()
                .map(|optimisation| format!("--disable {}", optimisation.name())),
        );
        flags.extend(match case.options.target {
            Target::NoAvx512 => Some("--target no-avx512".into()),
            Target::NoAvx2 => Some("--target no-avx2".into()),
            _ => None,
        });
        Ok(flags)
    }
}

fn write_npy<T: npyz::AutoSerialize>(
    path: &Path,
    elements: impl ExactSizeIterator<Item = T>,
) -> io::Result<()> {
    let options = npyz::WriteOptions::new()
        .default_dtype()
        .shape(&[elements.len() as u64]);
    let mut writer = options
        .writer(io::BufWriter::new(fs::File::create(path)?))
        .begin_nd()?;
    writer.extend(elements)?;
    writer.finish()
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
