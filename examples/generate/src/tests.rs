//! Tiny random models, against a plain f64 decoder.

use super::{Flags, generate};
use clap::Parser;
use half::{bf16, f16};
use safetensors::Dtype;
use safetensors::tensor::TensorView;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use tempfile::TempDir;

const VOCABULARY: usize = 53;
const HIDDEN: usize = 36;
const INNER: usize = 70;
const HEAD: usize = 6;
/// Query heads that share a key head.
const SHARING: usize = 3;
const LAYERS: usize = 2;

struct Tiny {
    folder: TempDir,
    config: Value,
    tensors: BTreeMap<String, Vec<f64>>,
}

impl Tiny {
    fn new(dtype: Dtype, tied: bool) -> Self {
        let mut shapes = vec![
            ("model.embed_tokens".into(), vec![VOCABULARY, HIDDEN]),
            ("model.norm".into(), vec![HIDDEN]),
        ];
        shapes.extend((!tied).then(|| ("lm_head".into(), vec![VOCABULARY, HIDDEN])));
        for layer in 0..LAYERS {
            let parts: [(_, &[usize]); 9] = [
                ("input_layernorm", &[HIDDEN]),
                ("self_attn.q_proj", &[HIDDEN, HIDDEN]),
                ("self_attn.k_proj", &[HIDDEN / SHARING, HIDDEN]),
                ("self_attn.v_proj", &[HIDDEN / SHARING, HIDDEN]),
                ("self_attn.o_proj", &[HIDDEN, HIDDEN]),
                ("post_attention_layernorm", &[HIDDEN]),
                ("mlp.gate_proj", &[INNER, HIDDEN]),
                ("mlp.up_proj", &[INNER, HIDDEN]),
                ("mlp.down_proj", &[HIDDEN, INNER]),
            ];
            shapes.extend(
                parts.map(|(part, shape)| (format!("model.layers.{layer}.{part}"), shape.to_vec())),
            );
        }
        let (mut rng, mut tensors, mut stored) =
            (fastrand::Rng::with_seed(5), BTreeMap::new(), Vec::new());
        for (name, shape) in shapes {
            // Exact in all three types.
            let values: Vec<_> = (0..shape.iter().product())
                .map(|_| f64::from(rng.i8(..)) / 128.)
                .collect();
            let encode = |&x: &f64| match dtype {
                Dtype::BF16 => bf16::from_f64(x).to_le_bytes().to_vec(),
                Dtype::F16 => f16::from_f64(x).to_le_bytes().to_vec(),
                _ => (x as f32).to_le_bytes().to_vec(),
            };
            stored.push((
                format!("{name}.weight"),
                shape,
                values.iter().flat_map(encode).collect::<Vec<_>>(),
            ));
            tensors.insert(name, values);
        }
        let config = json!({
            "model_type": "llama", "vocab_size": VOCABULARY, "hidden_size": HIDDEN, "intermediate_size": INNER,
            "num_hidden_layers": LAYERS, "num_attention_heads": HIDDEN / HEAD,
            "num_key_value_heads": HIDDEN / HEAD / SHARING, "max_position_embeddings": 64, "rms_norm_eps": 0.01,
            "rope_theta": 500, "tie_word_embeddings": tied,
        });
        let tiny = Self {
            folder: TempDir::new().unwrap(),
            config,
            tensors,
        };
        for (shard, part) in stored.chunks(12).enumerate() {
            let views = part.iter().map(|(name, shape, bytes)| {
                (name, TensorView::new(dtype, shape.clone(), bytes).unwrap())
            });
            tiny.write(
                &format!("model-{shard}.safetensors"),
                safetensors::serialize(views, None).unwrap(),
            );
        }
        let vocab: BTreeMap<_, _> = (0..VOCABULARY).map(|id| (format!("w{id}"), id)).collect();
        let model = json!({"type": "WordLevel", "vocab": vocab, "unk_token": "w0"});
        tiny.write(
            "tokenizer.json",
            json!({"pre_tokenizer": {"type": "Whitespace"}, "model": model}).to_string(),
        );
        tiny
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::write(self.folder.path().join(name), bytes).unwrap();
    }

    fn run(&self, prompt: &str, tokens: &str) -> Result<String, String> {
        self.write("config.json", format!("\u{feff}{}\r\n", self.config));
        let folder = self.folder.path().to_str().unwrap();
        let flags = Flags::parse_from([
            "generate", "--model", folder, "--prompt", prompt, "--tokens", tokens,
        ]);
        let mut text = String::new();
        let result = generate(&flags, |piece| {
            text += piece;
            Ok(())
        });
        result.map(|()| text).map_err(|error| format!("{error:#}"))
    }

    fn linear(&self, name: &str, x: &[f64]) -> Vec<f64> {
        self.tensors[name]
            .chunks(x.len())
            .map(|row| dot(row, x))
            .collect()
    }

    fn norm(&self, name: &str, x: &[f64]) -> Vec<f64> {
        let size = (dot(x, x) / x.len() as f64 + 0.01).sqrt();
        x.iter()
            .zip(&self.tensors[name])
            .map(|(x, gain)| x / size * gain)
            .collect()
    }

    /// The token after `tokens`, from scratch and with no cache.
    fn next(&self, tokens: &[usize]) -> usize {
        let embed =
            |token: &usize| self.tensors["model.embed_tokens"][token * HIDDEN..][..HIDDEN].to_vec();
        let mut stream: Vec<_> = tokens.iter().map(embed).collect();
        for layer in 0..LAYERS {
            let name = |part: &str| format!("model.layers.{layer}.{part}");
            let (mut keys, mut values) = (Vec::new(), Vec::new());
            for (position, x) in stream.iter_mut().enumerate() {
                let normed = self.norm(&name("input_layernorm"), x);
                let [q, k, v] = ["q", "k", "v"]
                    .map(|it| self.linear(&name(&format!("self_attn.{it}_proj")), &normed));
                keys.push(rotate(&k, position));
                values.push(v);
                add(
                    x,
                    self.linear(
                        &name("self_attn.o_proj"),
                        &attend(&rotate(&q, position), &keys, &values),
                    ),
                );
                let normed = self.norm(&name("post_attention_layernorm"), x);
                let [gate, up] =
                    ["mlp.gate_proj", "mlp.up_proj"].map(|it| self.linear(&name(it), &normed));
                let inner: Vec<_> = gate
                    .iter()
                    .zip(up)
                    .map(|(gate, up)| gate / (1. + (-gate).exp()) * up)
                    .collect();
                add(x, self.linear(&name("mlp.down_proj"), &inner));
            }
        }
        let head = if self.tensors.contains_key("lm_head") {
            "lm_head"
        } else {
            "model.embed_tokens"
        };
        let logits = self.linear(head, &self.norm("model.norm", &stream[tokens.len() - 1]));
        (0..VOCABULARY)
            .max_by(|&a, &b| logits[a].total_cmp(&logits[b]))
            .unwrap()
    }
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn add(x: &mut [f64], change: Vec<f64>) {
    x.iter_mut()
        .zip(change)
        .for_each(|(x, change)| *x += change);
}

fn rotate(x: &[f64], position: usize) -> Vec<f64> {
    let turn = |n: usize| {
        let (sin, cos) =
            (position as f64 / 500f64.powf((n % (HEAD / 2) * 2) as f64 / HEAD as f64)).sin_cos();
        x[n] * cos
            + sin
                * if n % HEAD < HEAD / 2 {
                    -x[n + HEAD / 2]
                } else {
                    x[n - HEAD / 2]
                }
    };
    (0..x.len()).map(turn).collect()
}

fn attend(q: &[f64], keys: &[Vec<f64>], values: &[Vec<f64>]) -> Vec<f64> {
    let element = |n: usize| {
        let (q, shared) = (&q[n / HEAD * HEAD..][..HEAD], n / HEAD / SHARING * HEAD);
        let weights: Vec<_> = keys
            .iter()
            .map(|key| (dot(q, &key[shared..]) / (HEAD as f64).sqrt()).exp())
            .collect();
        let column: Vec<_> = values
            .iter()
            .map(|value| value[shared + n % HEAD])
            .collect();
        dot(&weights, &column) / weights.iter().sum::<f64>()
    };
    (0..q.len()).map(element).collect()
}

#[test]
fn the_text_is_that_of_a_plain_decoder() {
    for (dtype, tied) in [(Dtype::BF16, true), (Dtype::F32, false), (Dtype::F16, true)] {
        let (mut tiny, mut tokens) = (Tiny::new(dtype, tied), vec![7, 52, 1]);
        (0..36).for_each(|_| tokens.push(tiny.next(&tokens)));
        let text = |tokens: &[usize]| {
            tokens
                .iter()
                .map(|id| format!(" w{id}"))
                .collect::<String>()
                + "\n"
        };
        assert!(
            tokens
                .iter()
                .collect::<std::collections::BTreeSet<_>>()
                .len()
                > 10,
            "{tokens:?}"
        );
        assert_eq!(tiny.run("w7 w52 w1", "36").unwrap(), text(&tokens[3..]));

        tiny.config["eos_token_id"] = json!([999, tokens[9]]);
        assert_eq!(
            tiny.run("w7 w52 w1", "36").unwrap(),
            text(tokens[3..].split(|&id| id == tokens[9]).next().unwrap())
        );
    }
}

#[test]
fn what_cannot_run_is_refused_with_the_reason() {
    let mut tiny = Tiny::new(Dtype::BF16, true);
    assert!(
        tiny.run("", "1")
            .unwrap_err()
            .contains("the prompt has no tokens")
    );
    assert!(tiny.run("w1", "64").unwrap_err().contains("at most 64"));
    for (key, value, complaint) in [
        ("model_type", json!("gpt2"), "`model_type`: \"gpt2\""),
        ("rope_scaling", json!({"factor": 8}), "`rope_scaling`"),
        ("num_attention_heads", json!(0), "does not describe"),
        (
            "intermediate_size",
            json!(u64::MAX),
            "but config.json makes it",
        ),
        (
            "tie_word_embeddings",
            json!(false),
            "no tensor `lm_head.weight`",
        ),
    ] {
        let old = std::mem::replace(&mut tiny.config[key], value);
        let error = tiny.run("w1", "1").unwrap_err();
        assert!(error.contains(complaint), "{error}");
        tiny.config[key] = old;
    }
    tiny.write("model-0.safetensors", "nonsense");
    assert!(
        tiny.run("w1", "1")
            .unwrap_err()
            .contains("model-0.safetensors is damaged")
    );
}
