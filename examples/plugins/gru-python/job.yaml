model:
  - {type: dense, name: hidden, units: 20}
  - {type: reshape, target_shape: [5, 4]}
  - {type: gru, name: memory, units: 6, return_sequences: true, go_backwards: true}
  - {type: flatten}
  - {type: dense, name: logits, units: 3}
loss: softmax_cross_entropy
optimizer: {type: sgd, learning_rate: 0.1}
data: {train: testdata/data.safetensors, shuffle: false}
train: {batch_size: 8, steps: 6, init: testdata/init.safetensors}
