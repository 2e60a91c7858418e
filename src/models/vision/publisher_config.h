// The JSON files that timm and transformers publish beside an encoder's weights.
#pragma once

#include "limn/models/encoder.h"
#include "limn/models/preprocessing.h"
#include "limn/weights/config_file.h"
#include "limn/weights/snapshot.h"

namespace limn {

/// Sets `spec.config`, and the mean and deviation in `pixels`, from the model's config.json and
/// preprocessor_config.json. Throws, naming the key, if they ask for what limn would not compute,
/// and says what to bring if they are needed and absent.
void apply_publisher_config(const Snapshot& model, EncoderSpec& spec, Preprocessing& pixels);

/// Reads the mean and the deviation from the config of one of transformers' image processors.
void read_pixel_scale(const ConfigFile& file, Preprocessing& pixels);

}  // namespace limn
