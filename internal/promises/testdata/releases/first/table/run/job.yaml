plugins:
  - {path: plugins/stock.wasm, sha256: "2786d42a463b2364b81d2f7175e840fa45149c9c8482cad5e29a2393e9953a9c"}
model:
  - {type: dense, name: dense, inputs: [input], units: 8, use_bias: true, trainable: true, partitions: 1}
  - {type: batch_norm, name: batch_norm, inputs: [dense], center: true, epsilon: 0.001, fused: true, momentum: 0.5, renorm: false, renorm_momentum: 0.99, scale: true, synchronized: false, unbiased_moving_variance: false, trainable: true, partitions: 1}
  - {type: relu, name: relu, inputs: [batch_norm], trainable: true, partitions: 1}
  - {type: dense, name: dense_1, inputs: [relu], units: 2, use_bias: true, trainable: true, partitions: 1}
loss: {type: softmax_cross_entropy, reduction: mean}
optimizer: {type: adam, learning_rate: 0.02, amsgrad: false, beta_1: 0.9, beta_2: 0.999, ema_momentum: 0.99, epsilon: 1.0e-07, use_ema: false}
data: {train: "./rows.csv", shuffle: true, drop_remainder: false, scale: 1, validation_split: 0.2, standardize: true}
train: {batch_size: 16, epochs: 2, accumulate: 1, keep_checkpoints: 3, seed: 3, precision: float32}
strategy: {type: default, replicas: 1, device: cpu}
