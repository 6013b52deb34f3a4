# The job of docs/compare-an-optimizer.md: a small convolutional network on generated images.
model:
  - {type: conv2d, filters: 8, kernel_size: 3, strides: 2, use_bias: false}
  - {type: batch_norm, momentum: 0.9}
  - {type: relu}
  - {type: conv2d, filters: 16, kernel_size: 3, strides: 2, use_bias: false}
  - {type: batch_norm, momentum: 0.9}
  - {type: relu}
  - {type: conv2d, filters: 32, kernel_size: 3, use_bias: false}
  - {type: batch_norm, momentum: 0.9}
  - {type: relu}
  - {type: global_avg_pool2d}
  - {type: dense, name: logits, units: 10}
loss: softmax_cross_entropy
optimizer:
  type: adamw
  weight_decay: 0.1
  learning_rate: {type: cosine_decay, initial_learning_rate: 0.01, decay_steps: 768}
data: {train: shapes}
train: {batch_size: 32, steps: 768, refit_statistics: true}
