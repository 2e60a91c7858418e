#include <algorithm>
#include <array>
#include <filesystem>
#include <string_view>

#include "limn/bench/benchmark.h"

namespace limn {
namespace {

struct Twin {
  std::string_view published;
  std::string_view random;
  double width = 1;
};

/// scripts/lib/bench_options.py has the same table. DINOv2-base is DINOv2-small at twice the width.
constexpr std::array kTwins{Twin{"timm/vgg16.tv_in1k", "random:vgg16"},
                            Twin{"timm/resnet18.a1_in1k", "random:resnet18"},
                            Twin{"timm/resnet50.a1_in1k", "random:resnet50"},
                            Twin{"microsoft/resnet-50", "random:resnet50"},
                            Twin{"google/vit-base-patch16-224", "random:vit-base"},
                            Twin{"google/siglip-base-patch16-224", "random:siglip-base"},
                            Twin{"facebook/dinov2-small", "random:dinov2-small"},
                            Twin{"facebook/dinov2-base", "random:dinov2-small", 2}};

}  // namespace

void use_random_twin(FieldValues& values) {
  auto& name = std::get<std::string>(values.at("cnn_model"));
  const auto* twin = std::ranges::find(kTwins, name, &Twin::published);
  // As in train, a path that exists wins over a name.
  std::error_code ignored;
  if (twin == kTwins.end() || std::filesystem::exists(name, ignored)) return;
  name = twin->random;
  std::get<double>(values.try_emplace("cnn_width", 1.0).first->second) *= twin->width;
}

}  // namespace limn
