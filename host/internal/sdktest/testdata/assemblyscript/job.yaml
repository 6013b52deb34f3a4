model:
  - {type: embedding, input_dim: 5, output_dim: 4, embeddings_initializer: glorot_normal}
  - {type: tanh, name: middle}
  - {type: dense, units: 3}
loss: softmax_cross_entropy
optimizer: {type: sgd, learning_rate: 0.5}
train: {batch_size: 8, steps: 3}
