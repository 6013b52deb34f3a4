# The input as the target.
model:
  - {type: dense, name: code, units: 2}
  - {type: tanh}
  - {type: dense, name: out, units: 6}
loss: [{type: mse, host: {target: x}}]
optimizer: {type: sgd, learning_rate: 0.2, momentum: 0.5}
data: {train: data.safetensors, shuffle: false}
train: {steps: 4, batch_size: 6, init: init.safetensors}
