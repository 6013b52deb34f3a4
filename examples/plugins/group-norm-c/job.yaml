model:
  - {type: dense, name: hidden, units: 48}
  - {type: group_norm, name: flat, groups: 4, center: false}
  - {type: reshape, target_shape: [4, 2, 6]}
  - {type: group_norm, name: last, groups: 3}
  - {type: tanh}
  - {type: group_norm, name: first, groups: 2, axis: 1, epsilon: 0.01}
  - {type: flatten}
  - {type: dense, name: logits, units: 3}
loss: softmax_cross_entropy
optimizer: {type: sgd, learning_rate: 0.1}
data: {train: testdata/data.safetensors, shuffle: false}
train: {batch_size: 8, steps: 6, init: testdata/init.safetensors}
