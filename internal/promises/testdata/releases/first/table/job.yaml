# The table is in Windows-1252, and its 65 training rows end in a batch of one.
model:
  - {type: dense, units: 8}
  - {type: batch_norm, momentum: 0.5}
  - relu
  - {type: dense, units: 2}
loss: softmax_cross_entropy
optimizer: {type: adam, learning_rate: 0.02}
data: {train: rows.csv, validation_split: 0.2, standardize: true}
train: {batch_size: 16, epochs: 4, seed: 3}
