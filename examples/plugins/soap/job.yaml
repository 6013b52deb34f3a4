model:
  - {type: dense, name: hidden, units: 6}
  - {type: tanh}
  - {type: dense, name: logits, units: 3}
loss: softmax_cross_entropy
optimizer: {type: soap, learning_rate: 0.02, epsilon: 0.001, update_every: 2}
data: {train: testdata/data.safetensors, shuffle: false}
train: {batch_size: 8, steps: 6, init: testdata/init.safetensors}
