model:
  - {type: all_cases, name: cases}
  - {type: dense, units: 2}
loss: softmax_cross_entropy
optimizer: sgd
data: {train: "random:3:2"}
train: {batch_size: 4, steps: 1}
