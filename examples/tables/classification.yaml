# Tells three kinds of fruit apart. The label and the column "skin" are text.
model:
  - {type: dense, units: 16}
  - relu
  - {type: dense, name: logits, units: 3}
loss: softmax_cross_entropy
optimizer: {type: adam, learning_rate: 0.01}
data: {train: fruit.csv, label: fruit, standardize: true, validation_split: 0.2}
train: {batch_size: 32, epochs: 10}
