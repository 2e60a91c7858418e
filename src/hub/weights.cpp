#include "limn/hub/weights.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <optional>
#include <system_error>

#include "cache.h"
#include "download.h"
#include "integrity.h"
#include "limn/core/error.h"
#include "limn/core/interrupt.h"
#include "limn/core/log.h"
#include "settings.h"
#include "text.h"

namespace limn {
namespace {

namespace fs = std::filesystem;

bool is_name_part(std::string_view part) {
  const auto is_word = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  return !part.empty() && is_word(part.front()) && is_word(part.back()) &&
         std::ranges::all_of(part, [&](char c) { return is_word(c) || c == '.' || c == '-'; });
}

/// Names have dots too ("vgg16.tv_in1k"), so only these endings mark a file.
bool has_file_ending(const Path& path) {
  constexpr std::array kEndings{".bin", ".ckpt", ".gz",  ".h5",       ".json", ".npz", ".onnx",
                                ".pkl", ".pt",   ".pth", ".prototxt", ".t7",   ".tar", ".zip"};
  const std::string ending = ascii_lower_case(path.extension().native());
  return ending.starts_with(".safet") || ending.starts_with(".caffe") ||
         std::ranges::find(kEndings, ending) != kEndings.end();
}

bool is_hub_name(std::string_view name) {
  const size_t slash = name.find('/');
  return slash != std::string_view::npos && is_name_part(name.substr(0, slash)) &&
         is_name_part(name.substr(slash + 1)) && !has_file_ending(name);
}

Path weights_in_folder(const Path& folder) {
  Path weights = folder / hub::kWeightsFile;
  std::error_code ignored;
  if (fs::is_regular_file(weights, ignored)) return weights;
  throw Error(fmt::format("the folder {} has no {}; give --cnn_model the weights file itself",
                          folder.string(), hub::kWeightsFile));
}

std::optional<Path> whole_weights(const hub::ModelCache& cache) {
  std::optional<Path> weights = cache.find();
  if (weights && !hub::safetensors_fault(File(*weights, File::Mode::kRead)).empty()) return {};
  return weights;
}

Path fetch(const std::string& name, const hub::Settings& settings, Progress& progress) {
  const hub::ModelCache cache(settings.cache, name);
  if (const auto weights = whole_weights(cache)) return *weights;
  if (settings.offline) {
    throw Error(fmt::format("{} has no whole copy and HF_HUB_OFFLINE is set; unset it",
                            settings.cache.string()));
  }
  const auto lock = cache.lock();
  // Whoever held the lock has probably done the work.
  if (const auto weights = whole_weights(cache)) return *weights;
  if (const auto damaged = cache.find()) log_warning(damaged->string() + " is damaged");
  log_info(fmt::format("downloading {} into {}", name, settings.cache.string()));
  return hub::download(name, cache, settings, progress);
}

Path weights_from_hub(const std::string& name, Progress& progress) {
  const hub::Settings settings = hub::settings_from_environment();
  try {
    return fetch(name, settings, progress);
  } catch (const Interrupted&) {
    throw;
  } catch (const std::runtime_error& error) {
    throw Error(
        fmt::format("{} is not a file here, and cannot be downloaded: {}. Or fetch {} by hand and "
                    "pass --cnn_model FILE",
                    name, error.what(), hub::weights_url(name, settings)));
  }
}

}  // namespace

Path find_weights(const std::string& name, Progress& progress) {
  std::error_code error;
  const fs::file_status status = fs::status(name, error);
  if (fs::is_directory(status)) return weights_in_folder(name);
  if (fs::exists(status)) return name;
  if (is_hub_name(name)) return weights_from_hub(name, progress);
  throw Error(
      fmt::format("cannot read the weights file '{}': {}; --cnn_model takes a file, a folder, a "
                  "Hugging Face name such as timm/vgg16.tv_in1k, or 'random'",
                  name, error.message()));
}

std::optional<Path> find_companion(const std::string& name, const Path& weights,
                                   const std::string& file) {
  if (weights.filename() != hub::kWeightsFile) return std::nullopt;
  Path companion = weights.parent_path() / file;
  std::error_code ignored;
  if (fs::is_regular_file(companion, ignored)) return companion;
  const hub::Settings settings = hub::settings_from_environment();
  if (fs::exists(name, ignored) || settings.offline) return std::nullopt;
  try {
    const auto lock = hub::ModelCache(settings.cache, name).lock();
    if (!fs::is_regular_file(companion, ignored))
      write_file_atomically(companion, hub::download_text(name, file, settings));
    return companion;
  } catch (const Interrupted&) {
    throw;
  } catch (const Error& error) {
    log_warning(fmt::format("cannot download {}'s {}: {}", name, file, error.what()));
    return std::nullopt;
  }
}

bool needs_download(const std::string& name) {
  std::error_code ignored;
  if (fs::exists(name, ignored) || !is_hub_name(name)) return false;
  const hub::Settings settings = hub::settings_from_environment();
  return !settings.offline && !whole_weights(hub::ModelCache(settings.cache, name));
}

}  // namespace limn
