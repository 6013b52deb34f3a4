model:
  - {type: position_embedding, name: positions, max_length: 7}
  - {type: attention, name: causal, num_heads: 3}
  - {type: attention, name: full, num_heads: 2, key_dim: 4, causal: false}
  - {type: dense, name: logits, units: 3}
loss: softmax_cross_entropy
optimizer: {type: sgd, learning_rate: 0.1}
data: {train: testdata/data.safetensors, shuffle: false}
train: {batch_size: 8, steps: 6, init: testdata/init.safetensors}
