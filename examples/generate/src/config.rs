//! A model's `config.json`. Whatever would change the arithmetic, and is not implemented, is
//! refused by name.

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};
use std::num::NonZeroU32;
use std::path::Path;

/// A layer is some thirty packets, and a token's must fit in one ring.
const MAX_LAYERS: usize = 1024;

#[derive(Deserialize)]
pub struct Config {
    pub vocab_size: usize,
    pub hidden_size: usize,
    pub intermediate_size: usize,
    pub num_hidden_layers: usize,
    pub max_position_embeddings: usize,
    pub rms_norm_eps: f32,
    #[serde(default)]
    pub tie_word_embeddings: bool,
    num_attention_heads: NonZeroU32,
    num_key_value_heads: Option<NonZeroU32>,
    head_dim: Option<u32>,
    rope_theta: Option<f32>,
    /// Where newer files keep `rope_theta`.
    rope_parameters: Option<Rope>,
    /// One id or a list.
    #[serde(default)]
    eos_token_id: Value,
}

#[derive(Deserialize)]
struct Rope {
    rope_theta: Option<f32>,
}

pub fn read_text(path: &Path) -> Result<String> {
    let text =
        std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(text.trim_start_matches('\u{feff}').into())
}

impl Config {
    pub fn read(folder: &Path) -> Result<Self> {
        let json: Value = read_text(&folder.join("config.json"))?
            .parse()
            .context("config.json is not JSON")?;
        for (key, supported) in [
            ("model_type", json!("llama")),
            ("hidden_act", json!("silu")),
            ("attention_bias", json!(false)),
            ("mlp_bias", json!(false)),
            ("rope_interleaved", json!(false)),
            ("rope_scaling", Value::Null),
            ("rope_parameters/rope_type", json!("default")),
            ("quantization_config", Value::Null),
        ] {
            let given = json
                .pointer(&format!("/{key}"))
                .filter(|given| !given.is_null())
                .unwrap_or(&supported);
            ensure!(
                *given == supported,
                "config.json has `{key}`: {given}, but only {supported} is supported"
            );
        }
        let config =
            Self::deserialize(json).context("config.json does not describe a Llama-style model")?;
        ensure!(
            config.num_hidden_layers <= MAX_LAYERS,
            "config.json has more than {MAX_LAYERS} layers"
        );
        Ok(config)
    }

    pub fn head_dim(&self) -> usize {
        self.head_dim.map_or(
            self.hidden_size / self.num_attention_heads.get() as usize,
            |dim| dim as usize,
        )
    }

    /// The elements in one token's queries.
    pub fn query_width(&self) -> usize {
        self.head_dim()
            .saturating_mul(self.num_attention_heads.get() as usize)
    }

    /// The elements in one token's keys, or values.
    pub fn kv_width(&self) -> usize {
        self.head_dim().saturating_mul(
            self.num_key_value_heads
                .unwrap_or(self.num_attention_heads)
                .get() as usize,
        )
    }

    pub fn rope_theta(&self) -> f32 {
        self.rope_parameters
            .as_ref()
            .and_then(|rope| rope.rope_theta)
            .or(self.rope_theta)
            .unwrap_or(10_000.)
    }

    pub fn ends_text(&self, token: u32) -> bool {
        self.eos_token_id == token
            || self
                .eos_token_id
                .as_array()
                .is_some_and(|ids| ids.contains(&token.into()))
    }
}
