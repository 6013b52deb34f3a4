//! GPT-NeoX, the architecture of the Pythia models, which the host does not have.
//!
//! Shapes are written with B rows, T tokens, C channels, H heads of D channels, and S keys: T, or in
//! generation all that the cache holds.

use std::f64::consts::FRAC_1_SQRT_2;

use trainhost::{
    Architecture, Component, DType, Initializer, Task, Tensor, Tokens, compute_dtype, fail,
    training, weight,
};

trainhost::export!(
    Component::architecture::<GptNeoX>("gpt_neox", &[(Task::CausalLm, "GPTNeoXForCausalLM")])
        .base_prefix("gpt_neox")
        .positions_option("max_position_embeddings")
);

// The options are keys of config.json, with transformers' defaults. The examples make a tiny model
// for `trainhost plugin test`.
trainhost::options! {
    /// GPT-NeoX and Pythia: a decoder whose attention and feed-forward network run side by side.
    struct GptNeoX {
        /// The number of token ids.
        #[option(min = 1, example = 11)]
        vocab_size: usize = 50432,
        /// The width of the model.
        #[option(min = 1, example = 16)]
        hidden_size: usize = 6144,
        /// The width of the feed-forward networks.
        #[option(min = 1, example = 12)]
        intermediate_size: usize = 24576,
        /// The number of blocks.
        #[option(min = 1, example = 2)]
        num_hidden_layers: usize = 44,
        /// The number of attention heads.
        #[option(min = 1, example = 2)]
        num_attention_heads: usize = 64,
        /// The most tokens that the model was made for.
        #[option(min = 1)]
        max_position_embeddings: usize = 2048,
        /// The activation of the feed-forward networks. Others are not implemented.
        #[option(choices = ["gelu"])]
        hidden_act: String = "gelu".into(),
        /// Added to the variance in each norm.
        #[option(above = 0)]
        layer_norm_eps: f64 = 1e-5,
        /// The dropout of the embeddings and of what a block adds.
        #[option(min = 0, below = 1)]
        hidden_dropout: f64 = 0.0,
        /// The dropout of the attention weights.
        #[option(min = 0, below = 1)]
        attention_dropout: f64 = 0.0,
        /// Whether the projections of attention have biases.
        attention_bias: bool = true,
        /// Whether the feed-forward network reads the block's input, and not attention's result.
        use_parallel_residual: bool = true,
        /// Whether the embeddings also serve as `embed_out`.
        tie_word_embeddings: bool = false,
        /// Must be true.
        is_causal: bool = true,
        /// The share of a head's channels that rotary embeddings turn.
        #[option(above = 0, max = 1)]
        rotary_pct: f64 = 0.25,
        /// The base of their frequencies.
        #[option(above = 0)]
        rotary_emb_base: f64 = 10000.0,
        /// Overrides those two.
        rope_parameters: Option<Rope>,
        /// The same, under its older name.
        rope_scaling: Option<Rope>,
    }
}

trainhost::options! {
    struct Rope {
        /// No scaling of the frequencies is implemented.
        #[option(choices = ["default"])]
        rope_type: String = "default".into(),
        /// The base of the frequencies.
        #[option(above = 0)]
        rope_theta: Option<f64>,
        /// The share of a head's channels that is turned.
        #[option(above = 0, max = 1)]
        partial_rotary_factor: Option<f64>,
    }
}

const START: Initializer = Initializer::Normal(0.0, 0.02);

impl Architecture for GptNeoX {
    fn forward(&self, _: Task, tokens: Tokens) -> Tensor {
        if !self.is_causal {
            fail!("is_causal is false, but bidirectional attention is not implemented");
        }
        if self.hidden_size % self.num_attention_heads != 0 {
            fail!("num_attention_heads does not divide hidden_size; check the model's config.json");
        }
        let table = [self.vocab_size, self.hidden_size];
        let embeddings = weight("gpt_neox.embed_in.weight", START, &table);
        let angles = self.angles(tokens.positions);

        let mut x = dropout(embeddings.gather(tokens.ids), self.hidden_dropout); // [B, T, C]
        for layer in 0..self.num_hidden_layers {
            let block = format!("gpt_neox.layers.{layer}");
            let attended = x + self.attention(&block, x, tokens.positions, angles);
            let input = if self.use_parallel_residual {
                x
            } else {
                attended
            };
            x = attended + self.feed_forward(&block, input);
        }
        let x = self.layer_norm("gpt_neox.final_layer_norm", x);
        if self.tie_word_embeddings {
            return narrow(x).matmul_t(narrow(embeddings));
        }
        linear("embed_out", x, self.vocab_size, false)
    }
}

impl GptNeoX {
    /// What a block's attention adds to `x`, `[B, T, C]`.
    fn attention(&self, block: &str, x: Tensor, positions: Tensor, angles: Tensor) -> Tensor {
        let (b, t, c, h) = (x.dim(0), x.dim(1), x.dim(2), self.num_attention_heads);
        let d = c / h;
        let at = |name| format!("{block}.attention.{name}");
        let x = self.layer_norm(&format!("{block}.input_layernorm"), x);
        let qkv = wide(linear(
            &at("query_key_value"),
            x,
            3 * c,
            self.attention_bias,
        ));
        let qkv = qkv.reshape(&[b, t, h, 3 * d]).transpose(&[0, 2, 1, 3]);
        let q = rotate(qkv.slice(3, 0..d), angles); // [B, H, T, D]
        let k = rotate(qkv.slice(3, d..2 * d), angles).cache(&at("keys"), 2); // [B, H, S, D]
        let v = narrow(qkv.slice(3, 2 * d..3 * d)).cache(&at("values"), 2);

        // Key s belongs to position s, so this hides both the future and the cache's empty room.
        let visible = Tensor::iota(k.dim(2)).less_equal(positions.reshape(&[t, 1])); // [T, S]
        let scores = visible.select(q.matmul_t(k) / (d as f64).sqrt(), f64::from(f32::MIN));
        let weights = dropout(scores.softmax(-1), self.attention_dropout); // [B, H, T, S]
        let mixed = narrow(weights).matmul(v).transpose(&[0, 2, 1, 3]);
        let y = linear(
            &at("dense"),
            mixed.reshape(&[b, t, c]),
            c,
            self.attention_bias,
        );
        dropout(wide(y), self.hidden_dropout)
    }

    /// What a block's feed-forward network adds, `[B, T, C]`.
    fn feed_forward(&self, block: &str, x: Tensor) -> Tensor {
        let at = |name| format!("{block}.mlp.{name}");
        let x = self.layer_norm(&format!("{block}.post_attention_layernorm"), x);
        let inner = linear(&at("dense_h_to_4h"), x, self.intermediate_size, true);
        let gelu = 0.5 * inner * ((inner * FRAC_1_SQRT_2).erf() + 1.0);
        let y = linear(&at("dense_4h_to_h"), gelu, self.hidden_size, true);
        dropout(wide(y), self.hidden_dropout)
    }

    fn layer_norm(&self, name: &str, x: Tensor) -> Tensor {
        let shape = [self.hidden_size];
        let (mean, variance) = x.moments(&[-1]);
        let y = (x - mean) * (variance + self.layer_norm_eps).rsqrt();
        y * weight(&format!("{name}.weight"), Initializer::Ones, &shape)
            + weight(&format!("{name}.bias"), Initializer::Zeros, &shape)
    }

    /// The angles `[T, pairs]` by which each position turns the pairs of channels.
    fn angles(&self, positions: Tensor) -> Tensor {
        let rope = self.rope_scaling.as_ref().or(self.rope_parameters.as_ref());
        let base = rope.and_then(|rope| rope.rope_theta);
        let base = base.unwrap_or(self.rotary_emb_base);
        let share = rope.and_then(|rope| rope.partial_rotary_factor);
        let head_size = self.hidden_size / self.num_attention_heads;
        let turned = (head_size as f64 * share.unwrap_or(self.rotary_pct)) as usize;
        if turned == 0 || turned % 2 != 0 {
            fail!("rotary embeddings turn pairs, not {turned} channels; check rotary_pct");
        }
        let frequencies: Vec<f64> = (0..turned / 2)
            .map(|i| base.powf(-2.0 * i as f64 / turned as f64))
            .collect();
        let frequencies = Tensor::from_values(DType::Float32, &frequencies, &[turned / 2]);
        wide(positions).reshape(&[positions.dim(0), 1]) * frequencies
    }
}

/// Turns the first channels of `x`, `[B, H, T, D]`, in pairs, and leaves the rest.
fn rotate(x: Tensor, angles: Tensor) -> Tensor {
    let pairs = angles.dim(1);
    let (cos, sin) = (angles.cos(), angles.sin());
    let (a, b) = (x.slice(3, 0..pairs), x.slice(3, pairs..2 * pairs));
    let rest = x.slice(3, 2 * pairs..x.dim(3));
    Tensor::concat(3, [a * cos - b * sin, b * cos + a * sin, rest])
}

/// A plain product with a weight `[out, in]`, which is what LoRA can adapt.
fn linear(name: &str, x: Tensor, out: usize, has_bias: bool) -> Tensor {
    let matrix = weight(&format!("{name}.weight"), START, &[out, x.dim(-1)]);
    let y = narrow(x).matmul_t(narrow(matrix));
    if !has_bias {
        return y;
    }
    y + narrow(weight(&format!("{name}.bias"), Initializer::Zeros, &[out]))
}

fn dropout(x: Tensor, rate: f64) -> Tensor {
    if rate == 0.0 || !training() {
        return x;
    }
    let kept = Tensor::random_uniform(&x.shape()).greater_equal(rate);
    kept.select(x / (1.0 - rate), 0.0)
}

/// Under mixed precision the products with weights run in 16 bits, and the rest in float32.
fn narrow(x: Tensor) -> Tensor {
    x.cast(compute_dtype())
}

fn wide(x: Tensor) -> Tensor {
    x.cast(DType::Float32)
}
