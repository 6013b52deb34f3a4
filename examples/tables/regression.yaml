# Estimates a flat's rent. The noise in the table alone makes a mean absolute error of about 32.
model:
  - {type: dense, units: 32}
  - relu
  - {type: dense, units: 1}
loss: mse
optimizer: {type: adam, learning_rate: {type: cosine_decay, initial_learning_rate: 0.02, decay_steps: 300}}
data: {train: rents.csv, label: rent, standardize: true, standardize_labels: true, validation_split: 0.2}
train: {batch_size: 32, epochs: 30}
