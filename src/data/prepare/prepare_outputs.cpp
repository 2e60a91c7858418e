#include "prepare_outputs.h"

#include <fmt/format.h>

#include <algorithm>
#include <system_error>

#include "catalogue.h"
#include "limn/core/output_folder.h"
#include "limn/process/interrupt.h"
#include "pair_tie.h"
#include "pixels.h"

namespace limn {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kHdf5Signature = "\x89HDF\r\n\x1A\n";

/// Compares two paths, which need not exist yet.
bool same_file(const Path& first, const Path& second) {
  std::error_code error;
  const Path resolved = fs::weakly_canonical(fs::absolute(first), error);
  return !error && resolved == fs::weakly_canonical(fs::absolute(second), error);
}

/// Lists every path that `prepare` writes to.
std::vector<Path> written_paths(const PrepareSettings& settings) {
  return {settings.output_h5, settings.output_h5.string() + ".partial", settings.output_json,
          settings.output_json.string() + ".partial"};
}

void protect_inputs(const PrepareSettings& settings, std::span<const CaptionedImage> images) {
  std::error_code absent;
  for (const Path& output : written_paths(settings)) {
    if (!fs::exists(output, absent)) continue;
    const auto protect = [&](const Path& input) {
      if (!fs::equivalent(input, output, absent)) return;
      throw UsageError(
          fmt::format("{} is an input and would be overwritten; choose another ``output_json`` or "
                      "``output_h5``",
                      input.string()));
    };
    for (const Path& file : settings.caption_files) protect(file);
    for (const auto& list : settings.splits.lists) protect(list.second);
    for (const CaptionedImage& image : images) protect(settings.images_root / image.file_path);
  }
}

/// Only limn puts /images at this offset. A file with further arrays has a user's additions.
bool is_limns_hdf5(const Path& file) {
  const auto has = [&](const char* name) { return Hdf5Array::exists(file, name); };
  const auto names = {"/images",       "/labels",          "/label_start_ix", "/label_end_ix",
                      "/label_length", kFingerprintsArray, kPairIdArray};
  return std::ranges::count_if(names, has) == Hdf5Array::count(file) &&
         Hdf5Array(file, "/images").offset() == Hdf5Writer::kStreamOffset;
}

bool is_limns_json(const Path& file) {
  return read_catalogue(File(file, File::Mode::kRead)).is_limns;
}

template <class Recognizer>
void require_own(const Path& file, const char* setting, const Recognizer& is_limns) {
  std::error_code absent;
  const fs::file_status status = fs::symlink_status(file, absent);
  if (!fs::exists(status)) return;
  try {
    if (fs::is_regular_file(status) && (fs::is_empty(file) || is_limns(file))) return;
  } catch (const Error&) {
    throw_if_interrupted();
  }
  refuse_to_replace(file, setting);
}

/// A killed run leaves a partial file, of which only the start can be recognised.
void require_own_partial(const Path& file, const char* setting, std::string_view opening) {
  require_own(file.string() + ".partial", setting, [&](const Path& partial) {
    const std::string start = read_start(File(partial, File::Mode::kRead), opening.size());
    return opening.starts_with(start) || start.find_first_not_of('\0') == std::string::npos;
  });
}

}  // namespace

void require_distinct_outputs(const PrepareSettings& settings) {
  const std::vector<Path> outputs = written_paths(settings);
  for (auto output = outputs.begin(); output != outputs.end(); ++output) {
    std::error_code absent;
    const fs::file_status status = fs::status(*output, absent);
    if (!output->has_filename() || (fs::exists(status) && !fs::is_regular_file(status))) {
      throw UsageError(fmt::format(
          "'{}' is not a file; ``output_h5`` and ``output_json`` name files", output->string()));
    }
    if (std::any_of(outputs.begin(), output,
                    [&](const Path& o) { return same_file(o, *output); })) {
      throw UsageError(fmt::format(
          "``output_h5`` and ``output_json`` both write {}; give two names", output->string()));
    }
  }
}

void require_replaceable_outputs(const PrepareSettings& settings,
                                 std::span<const CaptionedImage> images) {
  protect_inputs(settings, images);
  require_own(settings.output_h5, "``output_h5``", is_limns_hdf5);
  require_own(settings.output_json, "``output_json``", is_limns_json);
  require_own_partial(settings.output_h5, "``output_h5``", kHdf5Signature);
  require_own_partial(settings.output_json, "``output_json``", kCatalogueOpening);
}

}  // namespace limn
