model:
  - {type: conv2d, name: conv, filters: 4, kernel_size: 3}   # a tall matrix, once flattened
  - {type: tanh}
  - {type: flatten}
  - {type: dense, name: logits, units: 6}                    # a wide one
loss: softmax_cross_entropy
optimizer: {type: muon, learning_rate: 0.02, weight_decay: 0.1}
data: {train: testdata/data.safetensors, shuffle: false}
train: {batch_size: 8, steps: 6, init: testdata/init.safetensors}
