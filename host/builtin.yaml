# The job that runs when none is given: a small batch-normalized network for images of ten classes.
model:
  - {type: conv2d, name: conv1, filters: 8, kernel_size: 3, padding: same, use_bias: false}
  - {type: batch_norm, name: bn1, momentum: 0.9}
  - {type: relu}
  - {type: max_pool2d, pool_size: 2}
  - {type: conv2d, name: conv2, filters: 16, kernel_size: 3, padding: same, use_bias: false}
  - {type: batch_norm, name: bn2, momentum: 0.9}
  - {type: relu}
  - {type: max_pool2d, pool_size: 2}
  - {type: conv2d, name: conv3, filters: 32, kernel_size: 3, padding: same, use_bias: false}
  - {type: batch_norm, name: bn3, momentum: 0.9}
  - {type: relu}
  - {type: global_avg_pool2d}
  - {type: dense, name: logits, units: 10}
loss: softmax_cross_entropy
optimizer: {type: adam, learning_rate: {type: cosine_decay, initial_learning_rate: 0.02, decay_steps: 768, alpha: 0.02}}
data: {train: shapes}
train: {batch_size: 32, epochs: 3, refit_statistics: true}
