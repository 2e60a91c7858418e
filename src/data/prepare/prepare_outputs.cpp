#include "prepare_outputs.h"

#include <fmt/format.h>

#include <algorithm>
#include <system_error>

#include "catalogue.h"
#include "limn/core/output_folder.h"
#include "limn/process/interrupt.h"
#include "lines_format.h"
#include "pair_tie.h"
#include "parallel_format.h"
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
std::vector<Path> written_paths(const PreparedFiles& files) {
  return {files.h5, files.h5.string() + ".partial", files.json, files.json.string() + ".partial"};
}

void protect_inputs(const PreparedFiles& files, std::span<const Path> inputs) {
  std::error_code absent;
  for (const Path& output : written_paths(files)) {
    if (!fs::exists(output, absent)) continue;
    for (const Path& input : inputs) {
      if (!fs::equivalent(input, output, absent)) continue;
      throw UsageError(
          fmt::format("{} is an input and would be overwritten; choose another ``output_json`` or "
                      "``output_h5``",
                      input.string()));
    }
  }
}

/// Only limn puts a file's first array at this offset. One with further arrays has a user's
/// additions.
bool has_only(const Path& file, std::initializer_list<const char*> names) {
  const auto has = [&](const char* name) { return Hdf5Array::exists(file, name); };
  return std::ranges::count_if(names, has) == Hdf5Array::count(file) &&
         Hdf5Array(file, *names.begin()).offset() == Hdf5Writer::kStreamOffset;
}

bool is_limns_hdf5(const Path& file) {
  return has_only(file, {"/images", "/labels", "/label_start_ix", "/label_end_ix", "/label_length",
                         kFingerprintsArray, kPairIdArray}) ||
         has_only(file, {kSentencePieceArray, "/source_tokens", "/source_lengths", "/target_tokens",
                         "/target_lengths", "/lines", kPairIdArray}) ||
         has_only(file, {kLinePixelsArray, kPairIdArray});
}

bool is_limns_json(const Path& path) {
  const File file(path, File::Mode::kRead);
  return read_start(file, kParallelOpening.size()) == kParallelOpening ||
         read_start(file, kLinesOpening.size()) == kLinesOpening || read_catalogue(file).is_limns;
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
void require_own_partial(const Path& file, const char* setting,
                         std::initializer_list<std::string_view> openings) {
  require_own(file.string() + ".partial", setting, [&](const Path& partial) {
    return std::ranges::any_of(openings, [&](std::string_view opening) {
      const std::string start = read_start(File(partial, File::Mode::kRead), opening.size());
      return opening.starts_with(start) || start.find_first_not_of('\0') == std::string::npos;
    });
  });
}

}  // namespace

void require_distinct_outputs(const PreparedFiles& files) {
  const std::vector<Path> outputs = written_paths(files);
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

void require_replaceable_outputs(const PreparedFiles& files, std::span<const Path> inputs) {
  protect_inputs(files, inputs);
  require_own(files.h5, "``output_h5``", is_limns_hdf5);
  require_own(files.json, "``output_json``", is_limns_json);
  require_own_partial(files.h5, "``output_h5``", {kHdf5Signature});
  require_own_partial(files.json, "``output_json``",
                      {kCatalogueOpening, kParallelOpening, kLinesOpening});
}

void commit_both(AtomicFile& first, AtomicFile& second) {
  first.file().sync();
  second.file().sync();
  throw_if_interrupted();
  first.commit();
  second.commit();
}

}  // namespace limn
