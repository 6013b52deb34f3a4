# Sorts parts by a photo and by a table's columns. The photo tells a nut from a washer, and the weight and the metal
# tell the size, so either input alone gets half of them right. Run make_data.py first.
model:
  - {type: conv2d, filters: 8, kernel_size: 3, strides: 2, inputs: ["input:photo"]}
  - relu
  - flatten
  - {type: dense, name: looks, units: 8}
  - {type: dense, units: 16, inputs: [input]} # the columns that nothing else takes: weight_g and metal
  - {type: relu, name: measures}
  - {type: concat, inputs: [looks, measures]}
  - {type: dense, name: logits, units: 4}
loss: softmax_cross_entropy
optimizer: {type: adam, learning_rate: 0.01}
data: {train: parts.csv, label: part, standardize: true, augment: {flip: both}, validation_split: 0.2}
train: {batch_size: 32, epochs: 30}
