# A mask from the ids, through both directions of an LSTM and attention, to a loss for each position.
model:
  - {type: embedding, name: table, input_dim: 7, output_dim: 4, mask_zero: true}
  - {type: bidirectional, name: both, layer: {type: lstm, units: 3, return_sequences: true}}
  - {type: tanh}
  - {type: multi_head_attention, name: attend, num_heads: 2, key_dim: 2, value_dim: 3, sliding_window: 3, use_gate: true}
  - {type: add, inputs: [attend, both]}
  - {type: dense, name: logits, units: 3}
loss: softmax_cross_entropy
optimizer: {type: sgd, learning_rate: 0.2, momentum: 0.5}
data: {train: data.safetensors, shuffle: false}
train: {steps: 4, batch_size: 7, init: init.safetensors}
strategy: {type: mirrored, replicas: 3}
