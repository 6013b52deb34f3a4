# A causal transformer: 4 blocks of width 256, on 512 tokens of 8,192.
# Its plain_ layers are in ../layers. The benchmark replaces the data by as many random tokens, with a label for each.
model:
  - {type: embedding, input_dim: 8192, output_dim: 256}
  - {type: plain_positions, name: x0}
  - {type: layer_norm}
  - {type: plain_attention, name: attention0, num_heads: 4, causal: true}
  - {type: add, name: mixed0, inputs: [x0, attention0]}
  - {type: layer_norm}
  - {type: dense, units: 1024}
  - {type: gelu}
  - {type: dense, name: fed0, units: 256}
  - {type: add, name: x1, inputs: [mixed0, fed0]}
  - {type: layer_norm}
  - {type: plain_attention, name: attention1, num_heads: 4, causal: true}
  - {type: add, name: mixed1, inputs: [x1, attention1]}
  - {type: layer_norm}
  - {type: dense, units: 1024}
  - {type: gelu}
  - {type: dense, name: fed1, units: 256}
  - {type: add, name: x2, inputs: [mixed1, fed1]}
  - {type: layer_norm}
  - {type: plain_attention, name: attention2, num_heads: 4, causal: true}
  - {type: add, name: mixed2, inputs: [x2, attention2]}
  - {type: layer_norm}
  - {type: dense, units: 1024}
  - {type: gelu}
  - {type: dense, name: fed2, units: 256}
  - {type: add, name: x3, inputs: [mixed2, fed2]}
  - {type: layer_norm}
  - {type: plain_attention, name: attention3, num_heads: 4, causal: true}
  - {type: add, name: mixed3, inputs: [x3, attention3]}
  - {type: layer_norm}
  - {type: dense, units: 1024}
  - {type: gelu}
  - {type: dense, name: fed3, units: 256}
  - {type: add, name: x4, inputs: [mixed3, fed3]}
  - {type: layer_norm}
  - {type: dense, units: 8192, use_bias: false}
loss: softmax_cross_entropy
optimizer: {type: adam, learning_rate: 0.0003}
data: {train: "random:512:8192"}
train: {batch_size: 4, epochs: 1}
