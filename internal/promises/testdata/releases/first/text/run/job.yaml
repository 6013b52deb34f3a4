plugins:
  - {path: plugins/stock.wasm, sha256: "2786d42a463b2364b81d2f7175e840fa45149c9c8482cad5e29a2393e9953a9c"}
model:
  - {type: embedding, name: embedding, inputs: [input], input_dim: 24, output_dim: 4, trainable: true, partitions: 1}
  - {type: dropout, name: dropout, inputs: [embedding], rate: 0.1, trainable: true, partitions: 1}
  - {type: dense, name: dense, inputs: [dropout], units: 24, use_bias: true, trainable: true, partitions: 1}
loss: {type: softmax_cross_entropy, reduction: mean}
optimizer: {type: adam, learning_rate: 0.02, amsgrad: false, beta_1: 0.9, beta_2: 0.999, ema_momentum: 0.99, epsilon: 1.0e-07, use_ema: false}
data: {train: "./words.txt", shuffle: true, drop_remainder: false, scale: 1, validation_split: 0.2, window: 16}
train: {batch_size: 8, epochs: 2, accumulate: 1, keep_checkpoints: 3, seed: 3, precision: float32}
strategy: {type: default, replicas: 1, device: cpu}
