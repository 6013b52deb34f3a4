model:
  - {type: dense, name: hidden, units: 6}
  - {type: tanh}
  - {type: dense, name: logits, units: 3}
loss: softmax_cross_entropy
optimizer: {type: schedule_free_adamw, learning_rate: 0.02, beta_2: 0.95, weight_decay: 0.1, warmup_steps: 3}
data: {train: testdata/data.safetensors, shuffle: false}
train: {batch_size: 8, steps: 6, init: testdata/init.safetensors}
