# A transformer of one block that predicts the next character of the Apache License, which has 76 different ones.
# First build its two extra layers: trainhost plugin build examples/plugins/attention -o examples/text/attention.wasm
plugins: [attention.wasm]
model:
  - {type: embedding, input_dim: 76, output_dim: 48}
  - {type: position_embedding, name: embedded}
  - layer_norm
  - {type: attention, num_heads: 4}
  - {type: add, name: mixed, inputs: [embedded, attention]}
  - layer_norm
  - {type: dense, units: 96}
  - relu
  - {type: dense, name: transformed, units: 48}
  - {type: add, inputs: [mixed, transformed]}
  - layer_norm
  - {type: dense, name: logits, units: 76}
loss: softmax_cross_entropy
optimizer: {type: adam, learning_rate: {type: cosine_decay, initial_learning_rate: 0.01, decay_steps: 300, alpha: 0.05}}
data: {train: license.txt, window: 16, stride: 1, validation_split: 0.1}
train: {batch_size: 32, steps: 300}
