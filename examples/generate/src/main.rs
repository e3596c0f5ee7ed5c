//! Greedy text generation with a Llama-style model from a Hugging Face folder. All arithmetic is in
//! queued commands, and each token is one publication of a batch that was staged once.

mod bandwidth;
mod config;
mod model;
#[cfg(test)]
mod tests;
mod weights;

use anyhow::{Context, Result, anyhow, ensure};
use clap::Parser;
use config::{Config, read_text};
use model::Model;
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;
use tokenizers::Tokenizer;
use wavejit::Device;
use wavejit::queue::Queue;

/// Prints the continuation of a raw prompt.
#[derive(Parser)]
struct Flags {
    /// A folder with config.json, tokenizer.json and the .safetensors files
    #[arg(long, value_name = "DIR")]
    model: PathBuf,
    /// The text to continue; no chat template is applied
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    prompt: String,
    /// The most tokens to generate; the model's end-of-text token ends it sooner
    #[arg(long, value_name = "N", default_value_t = 32)]
    tokens: usize,
    /// The most threads to use [default: all cores]
    #[arg(long, value_name = "N")]
    threads: Option<usize>,
    /// Write the queue's timeline in Chrome's trace format
    #[arg(long, value_name = "FILE")]
    timeline: Option<PathBuf>,
    /// Tell the token ids, the speed and the machine's memory bandwidth on standard error
    #[arg(long)]
    stats: bool,
}

/// Gives each piece of text to `show` as it comes.
fn generate(flags: &Flags, mut show: impl FnMut(&str) -> io::Result<()>) -> Result<()> {
    let config = Config::read(&flags.model)?;
    let tokenizer: Tokenizer = read_text(&flags.model.join("tokenizer.json"))?
        .parse()
        .map_err(|error| anyhow!("tokenizer.json is not a tokenizer: {error}"))?;
    let encoding = tokenizer
        .encode(&*flags.prompt, true)
        .map_err(anyhow::Error::from_boxed)?;
    let prompt = encoding.get_ids();
    let (&last, earlier) = prompt.split_last().context("the prompt has no tokens")?;

    let context = prompt.len().saturating_add(flags.tokens);
    let limit = config.max_position_embeddings;
    ensure!(
        context <= limit,
        "the prompt and --tokens make {context} tokens, but the model takes at most {limit}"
    );

    let mut device = Device::builder();
    if let Some(threads) = flags.threads {
        device = device.threads(threads);
    }
    let device = device.build()?;
    let mut queue = Queue::builder();
    if let Some(path) = &flags.timeline {
        queue = queue.timeline(path);
    }
    let mut model = Model::load(&device, queue, &flags.model, &config, context)?;

    // The prompt goes through the decoder too, since a token's text can depend on what is before
    // it.
    let mut decoder = tokenizer.decode_stream(false);
    let mut decode = |token| decoder.step(token).map_err(anyhow::Error::from_boxed);
    for &token in prompt {
        decode(token)?;
    }
    for &token in earlier {
        model.read(token)?;
    }

    let mut token = last;
    let mut generated = Vec::new();
    let mut seconds = 0.0;
    for _ in 0..flags.tokens {
        let start = Instant::now();
        token = model.predict(token)?;
        seconds += start.elapsed().as_secs_f64();
        generated.push(token);
        if config.ends_text(token) {
            break;
        }
        show(&decode(token)?.unwrap_or_default())?;
    }
    show("\n")?;

    let streamed_bytes = model.streamed_bytes as f64;
    model.finish()?;
    if flags.stats && !generated.is_empty() {
        eprintln!("tokens: {generated:?}");
        print_speed(seconds / generated.len() as f64, streamed_bytes, &device);
    }
    Ok(())
}

/// Tells the time and the bytes of one token, beside what the machine's memory can do.
fn print_speed(seconds: f64, bytes: f64, device: &Device) {
    let ours = bytes / seconds / 1e9;
    let memory = bandwidth::measure(device.threads()) / 1e9;
    eprintln!(
        "{:.2} ms for each token, which reads {:.1} MB of weights",
        seconds * 1e3,
        bytes / 1e6
    );
    eprintln!(
        "{ours:.1} GB/s, or {:.0}% of the {memory:.1} GB/s that a plain loop reads",
        100. * ours / memory
    );
}

/// Text that cannot command a terminal.
fn printable(text: &str) -> String {
    let escape = |c: char| {
        if c.is_control() && !"\n\t".contains(c) {
            c.escape_default().collect()
        } else {
            String::from(c)
        }
    };
    text.chars().map(escape).collect()
}

fn main() -> ExitCode {
    let mut stdout = io::stdout();
    let on_terminal = stdout.is_terminal();
    let show = |text: &str| {
        let text = if on_terminal {
            printable(text)
        } else {
            text.into()
        };
        stdout.write_all(text.as_bytes())?;
        stdout.flush()
    };
    let Err(error) = generate(&Flags::parse(), show) else {
        return ExitCode::SUCCESS;
    };

    // A reader that has left, such as `head`, has all that it wanted.
    if error.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    eprintln!("error: {}", printable(&format!("{error:#}")));
    ExitCode::from(2)
}
