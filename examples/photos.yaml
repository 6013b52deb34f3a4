# A small network for a directory with one folder of images per class:
#   trainhost run examples/photos.yaml --data photos --set model.logits.units=CLASSES
x-conv: &conv {type: conv2d, kernel_size: 3, padding: same, use_bias: false}
x-norm: &norm {type: batch_norm, momentum: 0.8}

model:
  - {<<: *conv, filters: 16}
  - *norm
  - relu
  - max_pool2d
  - {<<: *conv, filters: 32}
  - *norm
  - relu
  - max_pool2d
  - {<<: *conv, filters: 64}
  - *norm
  - relu
  - global_avg_pool2d
  - {type: dense, name: logits, units: 2}
loss: softmax_cross_entropy
optimizer: {type: adam, learning_rate: 0.002}
data:
  train: photos
  validation_split: 0.2
  resize: 32
  standardize: true
  augment: {flip: horizontal, crop_padding: 2}
train: {batch_size: 32, epochs: 10, refit_statistics: true}
