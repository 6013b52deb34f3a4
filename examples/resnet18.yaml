# Fine-tunes a published ResNet-18 on a folder of photos, with the backbone frozen.
# Get model.safetensors from the Hugging Face repository timm/resnet18.a1_in1k, and then run
#   trainhost run examples/resnet18.yaml --init model.safetensors --data photos --set model.head.units=CLASSES
x-conv: &conv {type: conv2d, use_bias: false, trainable: false}
x-norm: &norm {type: batch_norm, epsilon: 1.0e-5, momentum: 0.9, unbiased_moving_variance: true, trainable: false}

model:
  - {<<: *conv, name: conv1, filters: 64, kernel_size: 7, strides: 2, padding: 3}
  - {<<: *norm, name: bn1}
  - relu
  - {type: max_pool2d, name: stem, pool_size: 3, strides: 2, padding: 1}

  - {<<: *conv, name: layer1_0_conv1, filters: 64, kernel_size: 3, padding: 1}
  - {<<: *norm, name: layer1_0_bn1}
  - relu
  - {<<: *conv, name: layer1_0_conv2, filters: 64, kernel_size: 3, padding: 1}
  - {<<: *norm, name: layer1_0_bn2}
  - {type: add, inputs: [layer1_0_bn2, stem]}
  - {type: relu, name: layer1_0}

  - {<<: *conv, name: layer1_1_conv1, filters: 64, kernel_size: 3, padding: 1}
  - {<<: *norm, name: layer1_1_bn1}
  - relu
  - {<<: *conv, name: layer1_1_conv2, filters: 64, kernel_size: 3, padding: 1}
  - {<<: *norm, name: layer1_1_bn2}
  - {type: add, inputs: [layer1_1_bn2, layer1_0]}
  - {type: relu, name: layer1_1}

  - {<<: *conv, name: layer2_0_conv1, filters: 128, kernel_size: 3, strides: 2, padding: 1}
  - {<<: *norm, name: layer2_0_bn1}
  - relu
  - {<<: *conv, name: layer2_0_conv2, filters: 128, kernel_size: 3, padding: 1}
  - {<<: *norm, name: layer2_0_bn2}
  - {<<: *conv, name: layer2_0_downsample_0, inputs: layer1_1, filters: 128, kernel_size: 1, strides: 2}
  - {<<: *norm, name: layer2_0_downsample_1}
  - {type: add, inputs: [layer2_0_bn2, layer2_0_downsample_1]}
  - {type: relu, name: layer2_0}

  - {<<: *conv, name: layer2_1_conv1, filters: 128, kernel_size: 3, padding: 1}
  - {<<: *norm, name: layer2_1_bn1}
  - relu
  - {<<: *conv, name: layer2_1_conv2, filters: 128, kernel_size: 3, padding: 1}
  - {<<: *norm, name: layer2_1_bn2}
  - {type: add, inputs: [layer2_1_bn2, layer2_0]}
  - {type: relu, name: layer2_1}

  - {<<: *conv, name: layer3_0_conv1, filters: 256, kernel_size: 3, strides: 2, padding: 1}
  - {<<: *norm, name: layer3_0_bn1}
  - relu
  - {<<: *conv, name: layer3_0_conv2, filters: 256, kernel_size: 3, padding: 1}
  - {<<: *norm, name: layer3_0_bn2}
  - {<<: *conv, name: layer3_0_downsample_0, inputs: layer2_1, filters: 256, kernel_size: 1, strides: 2}
  - {<<: *norm, name: layer3_0_downsample_1}
  - {type: add, inputs: [layer3_0_bn2, layer3_0_downsample_1]}
  - {type: relu, name: layer3_0}

  - {<<: *conv, name: layer3_1_conv1, filters: 256, kernel_size: 3, padding: 1}
  - {<<: *norm, name: layer3_1_bn1}
  - relu
  - {<<: *conv, name: layer3_1_conv2, filters: 256, kernel_size: 3, padding: 1}
  - {<<: *norm, name: layer3_1_bn2}
  - {type: add, inputs: [layer3_1_bn2, layer3_0]}
  - {type: relu, name: layer3_1}

  - {<<: *conv, name: layer4_0_conv1, filters: 512, kernel_size: 3, strides: 2, padding: 1}
  - {<<: *norm, name: layer4_0_bn1}
  - relu
  - {<<: *conv, name: layer4_0_conv2, filters: 512, kernel_size: 3, padding: 1}
  - {<<: *norm, name: layer4_0_bn2}
  - {<<: *conv, name: layer4_0_downsample_0, inputs: layer3_1, filters: 512, kernel_size: 1, strides: 2}
  - {<<: *norm, name: layer4_0_downsample_1}
  - {type: add, inputs: [layer4_0_bn2, layer4_0_downsample_1]}
  - {type: relu, name: layer4_0}

  - {<<: *conv, name: layer4_1_conv1, filters: 512, kernel_size: 3, padding: 1}
  - {<<: *norm, name: layer4_1_bn1}
  - relu
  - {<<: *conv, name: layer4_1_conv2, filters: 512, kernel_size: 3, padding: 1}
  - {<<: *norm, name: layer4_1_bn2}
  - {type: add, inputs: [layer4_1_bn2, layer4_0]}
  - {type: relu, name: layer4_1}

  - global_avg_pool2d
  - {type: dense, name: head, units: 2}
loss: softmax_cross_entropy
optimizer: {type: adam, learning_rate: 0.003}
data:
  train: photos
  validation_split: 0.2
  resize: 224
  channels: 3
  standardize: {mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
  augment: {flip: horizontal}
train:
  batch_size: 32
  epochs: 5
  init:
    path: model.safetensors
    skip: ["fc.*", "*.num_batches_tracked"]
    rename:
      - {regex: '(bn\d|downsample\.1)\.weight$', to: $1/gamma}
      - {regex: '(bn\d|downsample\.1)\.bias$', to: $1/beta}
      - {from: "*.running_mean", to: "*/moving_mean"}
      - {from: "*.running_var", to: "*/moving_variance"}
      - {from: "*.weight", to: "*/kernel"}
      - {regex: '\.', to: _}
    transpose: pytorch
