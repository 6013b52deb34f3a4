# Two LSTM layers of 256 units, unrolled over 64 tokens.
# Its plain_ layers are in ../layers. The benchmark replaces the data by as many random tokens, with a label for each.
model:
  - {type: embedding, input_dim: 256, output_dim: 128}
  - {type: plain_lstm, units: 256}
  - {type: plain_lstm, units: 256}
  - {type: dense, units: 256}
loss: softmax_cross_entropy
optimizer: {type: adam, learning_rate: 0.0003}
data: {train: "random:64:256"}
train: {batch_size: 32, epochs: 1}
