# Neither split is a whole number of windows.
model:
  - {type: embedding, input_dim: 24, output_dim: 4}
  - {type: dropout, rate: 0.1}
  - {type: dense, units: 24}
loss: softmax_cross_entropy
optimizer: {type: adam, learning_rate: 0.02}
data: {train: words.txt, validation_split: 0.2, window: 16}
train: {batch_size: 8, epochs: 4, seed: 3}
