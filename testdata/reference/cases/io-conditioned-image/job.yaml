# A vector that is added to each pixel, layer_norm over several axes, squeeze and excitation, and one output against two targets.
model:
  - {type: dense, name: shift, units: 4, inputs: ['input:condition']}
  - {type: add, inputs: [shift, input]}
  - {type: layer_norm, name: norm, axis: [1, 3]}
  - {type: global_avg_pool2d, keepdims: true}
  - {type: sigmoid, name: gate}
  - {type: multiply, inputs: [norm, gate]}
  - {type: flatten}
  - {type: dense, name: out, units: 2}
loss: [{type: mse}, {type: mse, host: {target: prior, weight: 0.5}}]
optimizer: {type: sgd, learning_rate: 0.2, momentum: 0.5}
data: {train: data.safetensors, shuffle: false}
train: {steps: 4, batch_size: 7, init: init.safetensors}
strategy: {type: mirrored, replicas: 3}
