model:
  - {type: residual_block, name: down, filters: 3, strides: 2, synchronized: true}
  - {type: residual_block, name: same, filters: 3, synchronized: true}
  - {type: global_avg_pool2d}
loss: softmax_cross_entropy
optimizer: {type: sgd, learning_rate: 0.1}
data: {train: testdata/data.safetensors, shuffle: false}
train: {batch_size: 8, steps: 6, init: testdata/init.safetensors}
