//! Runs the commands in `README.md` and `docs/*.md`. A new page is tested by being added.
//!
//! Each page gets a scratch folder, in which `benches`, `examples` and `tests` lead to the
//! project's. Its code blocks are taken in order:
//!
//! | Language | The test |
//! |---|---|
//! | `sh` | Runs each command with `sh`. A line that ends in `\` goes on in the next |
//! | `console` | Runs each command after `$ `. The lines below it are its whole output, both streams, in which `...` stands for any lines, or for any text within a line |
//! | `sfir` | Saves it under the name of its first kernel, as in `saxpy.sfir` |
//! | `rust` | Requires that `src/lib.rs` includes the page, which makes the block a doctest |
//! | Any other | Requires that it holds no command |
//!
//! Comments on the lines just above a block say more:
//!
//! ```text
//! <!-- file: square.cl -->               the block is saved under this name
//! <!-- status: 1 -->                     its commands end with this status, in place of 0
//! <!-- setup: cp tests/a.capture b -->   this runs first
//! <!-- replace: 100000 => 10 -->         its commands run with this change, as to scale them down
//! <!-- numbering: any -->                the compiler's names, such as r7, may have other numbers
//! <!-- needs: clang python -->           it runs only where these tools are; see below
//! <!-- not run: it installs wavejit -->  it never runs, for this reason
//! ```
//!
//! `cargo test` needs only Rust, so a block that runs anything but [`ALWAYS_THERE`] must have one
//! of the last two. `WAVEJIT_DOC_TOOLS="clang hipcc python triton"` says which [`TOOLS`] are on the
//! `PATH`. A block that is left out for want of one is named on standard error. The commands of a
//! block that does not run are still parsed: see [`Folder::parse`].
#![cfg(all(unix, feature = "cli"))]

mod excerpt;
mod folder;
mod page;

use folder::Folder;
use page::{Block, Example};
use std::io::Write;
use std::path::{Path, PathBuf};

const PROJECT: &str = env!("CARGO_MANIFEST_DIR");

/// The programs that any block may run.
const ALWAYS_THERE: &[&str] = &["wavejit", "dd"];

/// What a block may need.
const TOOLS: &[&str] = &[
    "clang",  // Version 22, with lld. ROCm's device libraries are in /opt/rocm or $DEVICE_LIBS.
    "hipcc",  // Or a script of that name around clang and HIP's headers.
    "python", // `python3`, with NumPy.
    "triton", // That `python3` has Triton, PyTorch, pytest and our wheel too.
];

/// Nothing, or what is wrong.
type Verdict = Result<(), String>;

fn known_tools(names: &str) -> Result<Vec<&str>, String> {
    let tools: Vec<_> = names.split_whitespace().collect();
    match tools.iter().find(|tool| !TOOLS.contains(tool)) {
        Some(unknown) => Err(format!("`{unknown}` is not among the tools {TOOLS:?}")),
        None => Ok(tools),
    }
}

/// Tests the blocks of one page, in order.
struct PageTest<'a> {
    /// From the project's root.
    page: &'a str,
    folder: Folder,
    installed: &'a [&'a str],
}

impl PageTest<'_> {
    fn run(&self, text: &str) -> Verdict {
        let blocks = page::blocks(text).map_err(|why| format!("{}:{why}", self.page))?;
        for block in &blocks {
            self.block(block)
                .map_err(|why| format!("{}:{}: {why}", self.page, block.line))?;
        }
        Ok(())
    }

    fn block(&self, block: &Block) -> Verdict {
        if let Some(name) = block.file_name() {
            self.folder.write(&name, &(block.lines.join("\n") + "\n"));
        }

        match block.language {
            "sh" | "console" => self.commands(block),
            "rust" if !include_str!("../../src/lib.rs").contains(self.page) => {
                Err("include this page in src/lib.rs, so that its Rust is tested".into())
            }
            _ if block.looks_like_commands() => Err("commands go in `sh` or `console`".into()),
            _ => Ok(()),
        }
    }

    fn commands(&self, block: &Block) -> Verdict {
        let examples = block.examples()?;
        let needs = known_tools(block.marks.needs)?;

        let lacks_tools = needs.iter().any(|tool| !self.installed.contains(tool));
        if lacks_tools {
            // Unlike `eprintln!`, this shows when the test passes.
            let notice = format!(
                "{}:{}: only parsed, since it needs WAVEJIT_DOC_TOOLS=\"{}\"\n",
                self.page, block.line, block.marks.needs
            );
            std::io::stderr().write_all(notice.as_bytes()).unwrap();
        }
        if lacks_tools || block.marks.is_never_run {
            for example in &examples {
                self.folder.parse(&example.command)?;
            }
            return Ok(());
        }

        for command in &block.marks.setup {
            self.folder.run(command, 0)?;
        }
        for example in &examples {
            let program = folder::program_of(&example.command);
            if needs.is_empty() && !ALWAYS_THERE.contains(&program) {
                return Err(format!("`{program}` must be marked `needs` or `not run`"));
            }
            self.example(block, example)?;
        }
        Ok(())
    }

    fn example(&self, block: &Block, example: &Example) -> Verdict {
        let output = self.folder.run(&example.command, block.marks.status)?;
        match &example.output {
            Some(shown) if !excerpt::matches(shown, &output, block.marks.numbering) => {
                Err(format!(
                    "`{}` does not print what the page shows, but:\n{output}",
                    example.command
                ))
            }
            _ => Ok(()),
        }
    }
}

fn test_page(page: &str, text: &str, installed: &[&str]) -> Verdict {
    let test = PageTest {
        page,
        folder: Folder::new(),
        installed,
    };
    test.run(text)
}

fn pages() -> Vec<PathBuf> {
    let mut pages = vec![PathBuf::from("README.md")];
    for entry in std::fs::read_dir(Path::new(PROJECT).join("docs")).unwrap() {
        let page = Path::new("docs").join(entry.unwrap().file_name());
        if page.extension().is_some_and(|extension| extension == "md") {
            pages.push(page);
        }
    }
    pages
}

#[test]
fn the_commands_of_every_page_work() {
    let installed = std::env::var("WAVEJIT_DOC_TOOLS").unwrap_or_default();
    let installed = known_tools(&installed).unwrap();

    let mut failures = Vec::new();
    for page in pages() {
        let text = std::fs::read_to_string(Path::new(PROJECT).join(&page)).unwrap();
        if let Err(failure) = test_page(page.to_str().unwrap(), &text, &installed) {
            failures.push(failure);
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}

#[test]
fn a_wrong_page_fails() {
    let cases = [
        ("```sh\nwavejit run absent.sfir\n```", "has status 2"),
        ("```console\n$ wavejit --help\nNo.\n```", "does not print"),
        ("```sh\npython3 -V\n```", "must be marked"),
        ("```bash\nwavejit --help\n```", "commands go in"),
        ("```rust\nfn main() {}\n```", "src/lib.rs"),
        ("<!-- needs: gcc -->\n```sh\ngcc\n```", "not among"),
        ("<!-- skip: yes -->\n```sh\ngcc\n```", "no such mark"),
        ("<!-- status: 1 -->\n\n```sh\ngcc\n```", "just above"),
        ("<!-- replace: a => b -->\n```sh\ndd\n```", "no command has"),
        (
            "<!-- not run: - -->\n```sh\nwavejit run --gird 1\n```",
            "--gird",
        ),
        (
            "<!-- not run: - -->\n```sh\ncargo build --relase\n```",
            "--relase",
        ),
        (
            "<!-- not run: - -->\n```sh\nbenches/absent.sh\n```",
            "no such script",
        ),
    ];
    for (text, words) in cases {
        let failure = test_page("wrong.md", text, &[]).unwrap_err();
        assert!(failure.contains(words), "{text}\n{failure}");
    }
}
