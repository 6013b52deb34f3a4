.shared:
  - &common
    engine: keras3
    optimizer: {type: sgd, learning_rate: 0.2, momentum: 0.5}
    train: {steps: 4, batch_size: 6}
  - &uneven
    <<: *common
    train: {steps: 4, batch_size: 7}
    strategy: {type: mirrored, replicas: 3}
  - &two_layers
    <<: *common
    x: [12, 5]
    train: {steps: 6, batch_size: 6}
    model:
      - {type: dense, name: fc, units: 7}
      - {type: tanh}
      - {type: dense, name: logits, units: 3}

seq-lstm-stacked:
  <<: *common
  about: Two LSTMs, the first returning its whole sequence.
  x: [12, 9, 3]
  model:
    - {type: lstm, name: low, units: 5, return_sequences: true}
    - {type: lstm, name: high, units: 4}
    - {type: dense, name: logits, units: 3}

seq-gru-backwards-mirrored:
  <<: *uneven
  about: A GRU in each direction over embedded ids, on uneven shards.
  x: [15, 8]
  model:
    - {type: embedding, name: table, input_dim: 11, output_dim: 4}
    - {type: gru, name: ahead, units: 5}
    - {type: gru, name: back, units: 5, go_backwards: true, inputs: [table]}
    - {type: concat, inputs: [ahead, back]}
    - {type: dense, name: logits, units: 3}

seq-causal-attention:
  <<: *uneven
  about: A causal block with rms_norm and a gated silu, and a label for each position.
  x: [15, 6, 8]
  model:
    - {type: rms_norm, name: norm}
    - {type: multi_head_attention, name: attend, num_heads: 2, key_dim: 3, use_causal_mask: true}
    - {type: add, name: mixed, inputs: [attend, input]}
    - {type: dense, name: gate, units: 6}
    - {type: silu, name: open}
    - {type: dense, name: up, units: 6, inputs: [mixed]}
    - {type: multiply, inputs: [open, up]}
    - {type: dense, name: logits, units: 5}

seq-conv1d-cross-attention:
  <<: *common
  about: Causal and strided conv1d, attention from the short sequence to the long one, and the huber loss.
  x: [12, 10, 3]
  loss: huber
  model:
    - {type: conv1d, name: long, filters: 4, kernel_size: 3, dilation_rate: 2, padding: causal}
    - {type: conv1d, name: short, filters: 6, kernel_size: 3, strides: 2, padding: same}
    - {type: multi_head_attention, name: attend, num_heads: 3, key_dim: 2, use_bias: false, inputs: [short, long]}
    - {type: global_avg_pool1d}
    - {type: dense, name: out, units: 2}

seq-masked-tagger:
  <<: *uneven
  about: A mask from the ids, through both directions of an LSTM and attention, to a loss for each position.
  x: [15, 6]
  model:
    - {type: embedding, name: table, input_dim: 7, output_dim: 4, mask_zero: true}
    - {type: bidirectional, name: both, layer: {type: lstm, units: 3, return_sequences: true}}
    - {type: tanh}  # Keras's attention clears the mask of the tensor that it is given.
    - {type: multi_head_attention, name: attend, num_heads: 2, key_dim: 2, value_dim: 3, sliding_window: 3, use_gate: true}
    - {type: add, inputs: [attend, both]}
    - {type: dense, name: logits, units: 3}

seq-encoder-decoder:
  <<: *common
  about: Masked values, states that start other layers, and the less usual options of the recurrent layers.
  x: [12, 5, 3]
  arrays: {prompt: [4, 2]}
  model:
    - {type: masking, mask_value: -1}
    - type: bidirectional
      name: encoder
      layer: {type: gru, units: 3, reset_after: false, return_sequences: true, return_state: true}
      merge_mode: mul
    - type: lstm
      name: decoder
      units: 3
      activation: softsign
      recurrent_activation: hard_sigmoid
      use_bias: false
      go_backwards: true
      return_sequences: true
      inputs: ["input:prompt", "encoder:forward_h", "encoder:backward_h"]
    - {type: multi_head_attention, name: attend, num_heads: 2, key_dim: 2, output_shape: 5, inputs: [decoder, encoder]}
    - {type: global_avg_pool1d}
    - {type: dense, name: logits, units: 3}

io-image-decoder:
  <<: *common
  about: output_padding, dilation, bilinear interpolation and attention along one axis of an image.
  x: [12, 2, 3, 4]
  loss: mse
  model:
    - {type: multi_head_attention, name: attend, num_heads: 2, key_dim: 2, attention_axes: 2}
    - {type: conv2d_transpose, name: up, filters: 4, kernel_size: [4, 3], strides: 2, padding: same, output_padding: [1, 0]}
    - {type: group_norm, name: norm, groups: -1, center: false}
    - {type: conv2d_transpose, name: wide, filters: 2, kernel_size: 2, dilation_rate: [2, 1], activation: elu}
    - {type: up_sampling2d, size: [2, 3], interpolation: bilinear}

io-conditioned-image:
  <<: *uneven
  about: A vector that is added to each pixel, layer_norm over several axes, squeeze and excitation, and one output against two targets.
  x: [15, 3, 2, 4]
  arrays: {condition: [4], prior: [2]}
  loss: [{type: mse}, {type: mse, host: {target: prior, weight: 0.5}}]
  model:
    - {type: dense, name: shift, units: 4, inputs: ["input:condition"]}
    - {type: add, inputs: [shift, input]}
    - {type: layer_norm, name: norm, axis: [1, 3]}
    - {type: global_avg_pool2d, keepdims: true}
    - {type: sigmoid, name: gate}
    - {type: multiply, inputs: [norm, gate]}
    - {type: flatten}
    - {type: dense, name: out, units: 2}

io-autoencoder:
  <<: *common
  about: The input as the target, through group_norm, conv2d_transpose and up_sampling2d.
  x: [12, 8, 8, 2]
  loss: [{type: mse, host: {target: x}}]
  model:
    - {type: conv2d, name: down, filters: 6, kernel_size: 4, strides: 4}
    - {type: group_norm, name: norm, groups: 3}
    - {type: silu}
    - {type: conv2d_transpose, name: up, filters: 3, kernel_size: 3, strides: 2, padding: same}
    - {type: up_sampling2d, size: 2}
    - {type: conv2d, name: out, filters: 2, kernel_size: 1}

io-two-inputs-two-losses:
  <<: *uneven
  about: Two inputs, two weighted losses and a weight for each row, on uneven shards.
  x: [15, 5]
  arrays: {extra: [3], price: [2], importance: []}
  loss:
    - {type: softmax_cross_entropy, host: {output: logits, target: y, sample_weight: importance}}
    - {type: mse, host: {output: estimate, target: price, weight: 0.3}}
  model:
    - {type: dense, name: left, units: 4, inputs: ["input:x"]}
    - {type: dense, name: right, units: 3, inputs: ["input:extra"]}
    - {type: concat, inputs: [left, right]}
    - {type: tanh, name: trunk}
    - {type: dense, name: estimate, units: 2}
    - {type: dense, name: logits, units: 3, inputs: [trunk]}

io-gated-three-losses:
  <<: *uneven
  about: One input gates another, under huber and mae, with weights for rows and for positions.
  x: [15, 4, 3]
  arrays: {gate: [5], level: [4, 2], trust: [4], total: [1], importance: []}
  optimizer: {type: adam, learning_rate: 0.05}
  loss:
    - {type: huber, host: {weight: 2, sample_weight: importance}}
    - {type: mae, host: {output: levels, target: level, sample_weight: trust}}
    - {type: mse, host: {output: pooled, target: total, weight: 0.5}}
  model:
    - {type: dense, name: wide, units: 5}
    - {type: multiply, name: gated, inputs: [wide, "input:gate"]}
    - {type: dense, name: levels, units: 2}
    - {type: flatten, name: flat, inputs: [gated]}
    - {type: dense, name: pooled, units: 1}
    - {type: dense, name: out, units: 3, inputs: [flat]}

io-dense-autoencoder:
  <<: *common
  about: The input as the target.
  x: [14, 6]
  loss: [{type: mse, host: {target: x}}]
  model:
    - {type: dense, name: code, units: 2}
    - {type: tanh}
    - {type: dense, name: out, units: 6}

rule-adafactor:
  <<: *two_layers
  about: Adafactor, factored for kernels and plain for biases.
  optimizer: {type: adafactor, learning_rate: 0.05}

rule-lamb-mirrored:
  <<: *two_layers
  about: LAMB, whose trust ratio needs the reduced gradient.
  optimizer: {type: lamb, learning_rate: 0.05}
  strategy: {type: mirrored, replicas: 4}

rule-lion:
  <<: *two_layers
  about: Lion with weight decay.
  optimizer: {type: lion, learning_rate: 0.02, weight_decay: 0.1}

rule-shampoo:
  <<: *two_layers
  about: Shampoo, with its inverse roots recomputed at every third step only.
  optimizer: {type: shampoo, learning_rate: 0.1, epsilon: 0.01, update_every: 3}
  strategy: {type: mirrored, replicas: 2}
  rtol: 1.0e-3
  atol: 2.0e-4

method-sam-mirrored:
  <<: *two_layers
  about: SAM around Adam. The ascent uses the gradient of the global batch.
  method: {type: sam, rho: 0.2}
  optimizer: {type: adam, learning_rate: 0.02}
  strategy: {type: mirrored, replicas: 4}
