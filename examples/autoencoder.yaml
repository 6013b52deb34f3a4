# Squeezes an image into 24 numbers and draws it again from them. The target is the input, so no labels are read,
# and a plain folder of images serves too: --data FOLDER --set data.resize=20 --set data.channels=1
# `trainhost predict RUN --output code` gives the 24 numbers.
model:
  - flatten
  - {type: dense, units: 128}
  - relu
  - {type: dense, name: code, units: 24}
  - {type: dense, units: 128}
  - relu
  - {type: dense, units: 400}
  - {type: reshape, name: image, target_shape: [20, 20, 1]}
loss: {type: mse, host: {target: x}}
optimizer: {type: adam, learning_rate: 0.003}
data: {train: shapes, standardize: true}
train: {batch_size: 64, epochs: 4}
