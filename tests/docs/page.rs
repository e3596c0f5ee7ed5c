//! Finds the code blocks of a page, their marks and their commands.

use crate::excerpt::Numbering;

pub struct Block<'a> {
    /// The line of its opening fence.
    pub line: usize,
    pub language: &'a str,
    pub marks: Marks<'a>,
    pub lines: Vec<&'a str>,
}

/// What the comments above a block say.
#[derive(Default, PartialEq)]
pub struct Marks<'a> {
    file: Option<&'a str>,
    pub status: i32,
    pub setup: Vec<&'a str>,
    replacements: Vec<Replacement<'a>>,
    pub numbering: Numbering,
    pub needs: &'a str,
    pub is_never_run: bool,
}

#[derive(PartialEq)]
struct Replacement<'a> {
    from: &'a str,
    to: &'a str,
}

pub struct Example<'a> {
    pub command: String,
    /// What the page shows of its output. An `sh` block shows none.
    pub output: Option<Vec<&'a str>>,
}

impl<'a> Marks<'a> {
    /// Gives `None` if the comment is no mark.
    fn add(&mut self, comment: &'a str) -> Option<()> {
        match comment.split_once(": ")? {
            ("file", name) => self.file = Some(name),
            ("status", status) => self.status = status.parse().ok()?,
            ("setup", command) => self.setup.push(command),
            ("replace", change) => {
                let (from, to) = change.split_once(" => ")?;
                self.replacements.push(Replacement { from, to });
            }
            ("numbering", "any") => self.numbering = Numbering::Any,
            ("needs", tools) => self.needs = tools,
            ("not run", _reason) => self.is_never_run = true,
            _ => return None,
        }
        Some(())
    }
}

/// An error starts with its line's number.
pub fn blocks(text: &str) -> Result<Vec<Block<'_>>, String> {
    let mut blocks = Vec::new();
    let mut marks = Marks::default();

    let mut numbered = (1..).zip(text.lines());
    while let Some((number, line)) = numbered.next() {
        let line = line.trim();
        if let Some(language) = line.strip_prefix("```") {
            let rest = numbered.by_ref().map(|(_, line)| line);
            blocks.push(Block {
                line: number,
                language,
                marks: std::mem::take(&mut marks),
                lines: rest.take_while(|line| line.trim() != "```").collect(),
            });
        } else if let Some(comment) = line.strip_prefix("<!-- ") {
            if marks.add(comment.trim_end_matches(" -->")).is_none() {
                return Err(format!("{number}: there is no such mark as `{line}`"));
            }
        } else if marks != Marks::default() {
            return Err(format!("{number}: marks go just above their block"));
        }
    }
    Ok(blocks)
}

impl<'a> Block<'a> {
    /// The name under which it is saved, if it is.
    pub fn file_name(&self) -> Option<String> {
        if self.marks.file.is_some() || self.language != "sfir" {
            return self.marks.file.map(String::from);
        }
        let mut lines = self.lines.iter();
        let header = lines.find_map(|line| line.strip_prefix("kernel "))?;
        let (kernel, _) = header.split_once('(')?;
        Some(format!("{kernel}.sfir"))
    }

    pub fn looks_like_commands(&self) -> bool {
        let is_command = |line: &&str| line.starts_with("wavejit ") || line.starts_with("$ ");
        self.lines.iter().any(is_command)
    }

    /// The commands of an `sh` or a `console` block, as they are to be run.
    pub fn examples(&self) -> Result<Vec<Example<'a>>, String> {
        let mut examples = self.examples_as_written()?;
        for Replacement { from, to } in &self.marks.replacements {
            if !examples.iter().any(|each| each.command.contains(from)) {
                return Err(format!("no command has `{from}`"));
            }
            for example in &mut examples {
                example.command = example.command.replace(from, to);
            }
        }
        Ok(examples)
    }

    fn examples_as_written(&self) -> Result<Vec<Example<'a>>, String> {
        let mut examples: Vec<Example> = Vec::new();
        for &line in &self.lines {
            if let Some(last) = examples.last_mut()
                && last.command.ends_with('\\')
            {
                last.command.pop();
                last.command.push_str(line);
            } else if self.language == "sh" {
                if !line.trim().is_empty() && !line.starts_with('#') {
                    examples.push(Example {
                        command: line.into(),
                        output: None,
                    });
                }
            } else if let Some(command) = line.strip_prefix("$ ") {
                examples.push(Example {
                    command: command.into(),
                    output: Some(Vec::new()),
                });
            } else {
                let output = examples.last_mut().and_then(|last| last.output.as_mut());
                output
                    .ok_or("a `console` block starts with `$ `")?
                    .push(line);
            }
        }
        Ok(examples)
    }
}
