# Uses a plugin from each SDK, a Wasm kernel, random numbers, replica-local state and slots.
plugins: [group-norm-c.wasm, residual-block.wasm, recurrence-zig.wasm, focal-loss.wasm, schedule-free-adamw.wasm]
model:
  - {type: conv2d, name: stem, filters: 4, kernel_size: 3, strides: 2, padding: same, kernel_regularizer: {l2: 0.01}}
  - {type: group_norm, groups: 2}
  - {type: residual_block, name: block, filters: 4, strides: 2}
  - {type: reshape, target_shape: [-1, 4]}
  - {type: linear_recurrence}
  - {type: dropout, rate: 0.1}
  - {type: flatten}
  - {type: dense, name: logits, units: 10}
loss: {type: focal, gamma: 2}
optimizer:
  type: schedule_free_adamw
  learning_rate: {type: cosine_decay, initial_learning_rate: 0.005, decay_steps: 100}
  global_clipnorm: 5
data: {train: shapes}
train: {batch_size: 15, steps: 8, seed: 7}
strategy: {type: mirrored, replicas: 2}
