# One input gates another, under huber and mae, with weights for rows and for positions.
model:
  - {type: dense, name: wide, units: 5}
  - {type: multiply, name: gated, inputs: [wide, 'input:gate']}
  - {type: dense, name: levels, units: 2}
  - {type: flatten, name: flat, inputs: [gated]}
  - {type: dense, name: pooled, units: 1}
  - {type: dense, name: out, units: 3, inputs: [flat]}
loss: [{type: huber, host: {weight: 2, sample_weight: importance}}, {type: mae, host: {output: levels, target: level, sample_weight: trust}}, {type: mse, host: {output: pooled, target: total, weight: 0.5}}]
optimizer: {type: adam, learning_rate: 0.05}
data: {train: data.safetensors, shuffle: false}
train: {steps: 4, batch_size: 7, init: init.safetensors}
strategy: {type: mirrored, replicas: 3}
