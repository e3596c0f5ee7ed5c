//! The decoder, staged once as a batch. The token and its position are in device memory, so the
//! batch never changes.

use crate::config::Config;
use crate::weights::{Weight, Weights, read_files};
use anyhow::Result;
use std::path::Path;
use std::time::Duration;
use wavejit::queue::{Batch, Eltwise, KvCache, Matrix, Queue, QueueBuilder, Reduce};
use wavejit::{Buffer, Device};

/// For one token.
const TIMEOUT: Duration = Duration::from_secs(600);

pub struct Model {
    queue: Queue,
    /// Puts a token into the cache.
    read: Batch,
    /// Does that, and replaces the token by the likeliest next one.
    predict: Batch,
    token: Buffer<u32>,
    position: Buffer<u32>,
    seen: u32,
    /// The bytes of the matrices that a prediction multiplies by.
    pub streamed_bytes: usize,
}

/// Stages one token's commands. The batch keeps each buffer alive, so the weights need no other
/// owner.
struct Stager<'a> {
    device: &'a Device,
    config: &'a Config,
    weights: Weights<'a>,
    batch: Batch,
    position: &'a Buffer<u32>,
    /// The residual stream.
    x: Buffer<f32>,
    epsilon: Buffer<f32>,
    streamed_bytes: usize,
}

impl Stager<'_> {
    /// The RMS norm of the residual stream, with the named gains.
    fn norm(&mut self, name: &str) -> Result<Buffer<f32>> {
        let gains = self.weights.vector(name, self.x.len())?;
        let out = self.device.zeros(self.x.len())?;
        let scale = self.device.zeros::<f32>(1)?;

        // out = x / sqrt(mean(x * x) + epsilon) * gains
        self.batch
            .reduce(&scale, &self.x, Reduce::SumOfSquares)?
            .eltwise(&scale, &scale, Eltwise::Scale(1. / self.x.len() as f32))?
            .eltwise(&scale, &scale, Eltwise::Add((&self.epsilon).into()))?
            .eltwise(&scale, &scale, Eltwise::Rsqrt)?
            .eltwise(&out, &self.x, Eltwise::Multiply((&scale).into()))?
            .eltwise(&out, &out, Eltwise::Multiply((&gains).into()))?;
        Ok(out)
    }

    fn multiply(&mut self, input: Matrix, weight: &Weight, rows: usize) -> Result<Buffer<f32>> {
        let out = self.device.zeros(rows)?;
        self.batch.matmul_transposed(&out, input, weight.matrix())?;
        self.streamed_bytes += weight.bytes();
        Ok(out)
    }

    /// The named linear layers of the normed stream, with their outputs side by side.
    fn project(&mut self, norm: &str, parts: &[(&str, usize)]) -> Result<Buffer<f32>> {
        let normed = self.norm(norm)?;
        let weight = self.weights.stack(parts, self.x.len())?;
        let rows = parts.iter().map(|&(_, rows)| rows).sum();
        self.multiply((&normed).into(), &weight, rows)
    }

    /// Adds the named linear layer of the first `width` elements of `input` to the stream.
    fn add_back(&mut self, name: &str, input: &Buffer<f32>, width: usize) -> Result<()> {
        let weight = self.weights.stack(&[(name, self.x.len())], width)?;
        let change = self.multiply(Matrix::new(input, 1, width), &weight, self.x.len())?;
        self.batch
            .eltwise(&self.x, &self.x, Eltwise::Add((&change).into()))?;
        Ok(())
    }

    fn attention(&mut self, layer: &str, context: usize) -> Result<()> {
        let config = self.config;
        let wide = config.query_width();
        let narrow = config.kv_width();
        let head_dim = config.head_dim();

        // One product gives the token's queries, key and value, side by side.
        let [q, k, v, o] =
            ["q", "k", "v", "o"].map(|part| format!("{layer}.self_attn.{part}_proj"));
        let qkv = self.project(
            &format!("{layer}.input_layernorm"),
            &[(&q, wide), (&k, narrow), (&v, narrow)],
        )?;
        let part = |start, len| Matrix::new(&qkv, 1, len).at(start);

        let past = || self.device.zeros::<f32>(context.saturating_mul(narrow));
        let keys = past()?;
        let values = past()?;
        let mixed = self.device.zeros(wide)?;
        let [keys, values] = [&keys, &values].map(|past| Matrix::new(past, context, narrow));
        let cache = KvCache::new(keys, values, self.position);

        // The queries and the key are adjacent, so one command rotates both.
        self.batch
            .rope(
                part(0, wide + narrow),
                self.position,
                head_dim,
                config.rope_theta(),
            )?
            .kv_append(cache, part(wide, narrow), part(wide + narrow, narrow))?
            .attention(&mixed, part(0, wide), cache, head_dim)?;
        self.add_back(&o, &mixed, wide)
    }

    fn feed_forward(&mut self, layer: &str) -> Result<()> {
        let width = self.config.intermediate_size;
        let [gate, up, down] =
            ["gate", "up", "down"].map(|part| format!("{layer}.mlp.{part}_proj"));
        let both = self.project(
            &format!("{layer}.post_attention_layernorm"),
            &[(&gate, width), (&up, width)],
        )?;

        // gate = silu(gate) * up
        let gate = Matrix::new(&both, 1, width);
        self.batch.eltwise(gate, gate, Eltwise::Silu)?.eltwise(
            gate,
            gate,
            Eltwise::Multiply(gate.at(width)),
        )?;
        self.add_back(&down, &both, width)
    }
}

impl Model {
    /// Makes room for `context` tokens.
    pub fn load(
        device: &Device,
        queue: QueueBuilder,
        folder: &Path,
        config: &Config,
        context: usize,
    ) -> Result<Self> {
        let files = read_files(folder)?;
        let weights = Weights::new(device, &files)?;
        let table = weights.stack(
            &[("model.embed_tokens", config.vocab_size)],
            config.hidden_size,
        )?;
        let (token, position) = (device.zeros(1)?, device.zeros(1)?);
        let mut stager = Stager {
            device,
            config,
            weights,
            batch: Batch::new(device),
            position: &position,
            x: device.zeros(config.hidden_size)?,
            epsilon: device.upload(&[config.rms_norm_eps])?,
            streamed_bytes: 0,
        };

        stager.batch.embedding(&stager.x, &token, table.matrix())?;
        for layer in (0..config.num_hidden_layers).map(|layer| format!("model.layers.{layer}")) {
            stager.attention(&layer, context)?;
            stager.feed_forward(&layer)?;
        }
        let read = stager.batch.cache()?.clone();

        // A prediction goes on from there.
        let logits = if config.tie_word_embeddings {
            let normed = stager.norm("model.norm")?;
            stager.multiply((&normed).into(), &table, config.vocab_size)?
        } else {
            stager.project("model.norm", &[("lm_head", config.vocab_size)])?
        };
        stager
            .batch
            .reduce(&token, &logits, Reduce::ArgMax)?
            .cache()?;

        let Stager {
            batch: predict,
            streamed_bytes,
            ..
        } = stager;
        let queue = queue
            .capacity(predict.len().next_power_of_two())
            .build(device)?;
        Ok(Self {
            queue,
            read,
            predict,
            token,
            position,
            seen: 0,
            streamed_bytes,
        })
    }

    fn step(&self, batch: &Batch, token: u32) -> Result<()> {
        self.token.write(&[token])?;
        self.position.write(&[self.seen])?;
        Ok(self.queue.wait(self.queue.publish(batch)?, TIMEOUT)?)
    }

    /// Takes in a token of the prompt.
    pub fn read(&mut self, token: u32) -> Result<()> {
        self.step(&self.read, token)?;
        self.seen += 1;
        Ok(())
    }

    /// Takes in a token, and gives the likeliest next one.
    pub fn predict(&mut self, token: u32) -> Result<u32> {
        self.step(&self.predict, token)?;
        self.seen += 1;
        Ok(self.token.read()?[0])
    }

    pub fn finish(self) -> Result<()> {
        Ok(self.queue.finish(TIMEOUT)?)
    }
}
