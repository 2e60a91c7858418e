// NeuralTalk2's two kinds of weights file, under limn's names and in its layouts.
#pragma once

#include "limn/train/checkpoint.h"
#include "limn/weights/tensor_file.h"

namespace limn {

/// Caffe's VGG, and every model that NeuralTalk2 made from it, take the means off and no more.
constexpr Preprocessing kCaffePreprocessing{.mean = {123.68, 116.779, 103.939},
                                            .deviation = {1, 1, 1}};

/// Both add the tensors that they find to `file`.
void import_caffe_vgg(TensorFile& file);
CheckpointHeader import_neuraltalk(TensorFile& file);

}  // namespace limn
