#include "hdf5_sources.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <optional>
#include <set>
#include <sstream>

#include "hdf5_library.h"
#include "limn/core/error.h"

namespace limn::hdf5 {
namespace {

constexpr int kMostNesting = 8;

/// Calls one of the library's getters that take a buffer and return the text's length.
template <class Getter>
std::string text_from(const Getter& get) {
  std::string text(std::max<ssize_t>(0, get(nullptr, 0)), '\0');
  get(text.data(), text.size() + 1);
  return text;
}

bool is_file(const Path& path) {
  std::error_code ignored;
  return is_regular_file(path, ignored);
}

/// The library cannot be asked where it found a virtual set's source, so this searches in its
/// order.
std::optional<Path> locate_virtual_source(Path name, const Path& owner) {
  if (name == ".") return owner;
  if (name.is_absolute() && is_file(name)) return name;
  if (name.is_absolute()) name = name.filename();
  const Path origin = absolute(owner).parent_path();
  std::vector<Path> folders;
  const char* variable = std::getenv("HDF5_VDS_PREFIX");
  std::istringstream prefixes(variable != nullptr ? variable : "");
  for (std::string prefix; std::getline(prefixes, prefix, ':');) {
    constexpr std::string_view kOrigin = "${ORIGIN}";
    if (prefix.starts_with(kOrigin)) prefix.replace(0, kOrigin.size(), origin.string() + '/');
    folders.emplace_back(prefix);
  }
  folders.insert(folders.end(), {origin, "", canonical(owner).parent_path()});
  for (const Path& folder : folders) {
    if (is_file(folder / name)) return folder / name;
  }
  return std::nullopt;
}

class SourceFinder {
 public:
  explicit SourceFinder(const std::string& context) : context_(context) {}

  void visit(hid_t array, int depth) {
    if (depth > kMostNesting) refuse("its virtual data sets refer to each other in a circle");
    files.insert(file_of(array));
    const Handle settings(H5Dget_create_plist(array), context_);
    if (H5Pget_layout(settings) == H5D_VIRTUAL) return visit_virtual(array, settings, depth);
    visit_external(array, settings);
  }

  std::set<Path> files;

 private:
  [[noreturn]] void refuse(const std::string& fault) const {
    throw Error(fmt::format("{}: {}", context_, fault));
  }

  hssize_t element_count(hid_t array) const {
    return H5Sget_simple_extent_npoints(Handle(H5Dget_space(array), context_));
  }

  void visit_external(hid_t array, hid_t settings) {
    const Handle access(H5Dget_access_plist(array), context_);
    const Path prefix =
        text_from([&](char* out, size_t size) { return H5Pget_efile_prefix(access, out, size); });
    hsize_t left = element_count(array) * H5Tget_size(Handle(H5Dget_type(array), context_));
    for (int i = 0; i < H5Pget_external_count(settings) && left > 0; ++i) {
      std::array<char, 4096> name{};
      off_t offset = 0;
      hsize_t bytes = 0;
      check(H5Pget_external(settings, i, name.size() - 1, name.data(), &offset, &bytes), context_);
      const Path file = prefix / name.data();
      if (!is_file(file)) {
        refuse(
            fmt::format("its external file {} is missing; bring that back, or name its folder in "
                        "HDF5_EXTFILE_PREFIX",
                        file.string()));
      }
      bytes = std::min(bytes, left);
      if (file_size(file) < offset + bytes)
        refuse(fmt::format("its external file {} is cut short; copy that again", file.string()));
      left -= bytes;
      files.insert(file);
    }
  }

  void visit_virtual(hid_t array, hid_t settings, int depth) {
    size_t count = 0;
    check(H5Pget_virtual_count(settings, &count), context_);
    hssize_t unmapped = element_count(array);
    for (size_t i = 0; i < count; ++i) {
      const std::string file = text_from(
          [&](char* out, size_t size) { return H5Pget_virtual_filename(settings, i, out, size); });
      const std::string name = text_from(
          [&](char* out, size_t size) { return H5Pget_virtual_dsetname(settings, i, out, size); });
      const hssize_t mapped =
          H5Sget_select_npoints(Handle(H5Pget_virtual_vspace(settings, i), context_));
      if (mapped < 0) {
        visit_endless(file, name, file_of(array), depth);
        unmapped = 0;
      } else {
        visit_source(locate(file, file_of(array)), name, mapped, depth);
        unmapped -= mapped;
      }
    }
    if (unmapped > 0) refuse("it is a virtual data set, and a part of it has no source");
  }

  /// An unlimited mapping shrinks the array to the sources that exist, so none can be read as
  /// zeros. In its file and array names, %b stands for a source's number, from 0.
  void visit_endless(const std::string& file, const std::string& name, const Path& owner,
                     int depth) {
    const auto numbered = [](std::string text, int block) {
      const size_t at = text.find("%b");
      return at == std::string::npos ? text : text.replace(at, 2, std::to_string(block));
    };
    visit_source(locate(numbered(file, 0), owner), numbered(name, 0), 0, depth);
    for (int block = 1; numbered(file, block) != file; ++block) {
      const std::optional<Path> source = locate_virtual_source(numbered(file, block), owner);
      if (!source) break;
      visit_source(*source, numbered(name, block), 0, depth);
    }
  }

  Path locate(const std::string& name, const Path& owner) const {
    if (const std::optional<Path> file = locate_virtual_source(name, owner)) return *file;
    refuse(fmt::format(
        "it is a virtual data set, and its source {} is missing; put that beside {}, or name its "
        "folder in HDF5_VDS_PREFIX",
        name, owner.string()));
  }

  void visit_source(const Path& file, const std::string& name, hssize_t elements, int depth) {
    const std::string context =
        fmt::format("{}: its source {} in {} cannot be opened", context_, name, file.string());
    hid_t opened = H5Fopen(file.c_str(), H5F_ACC_RDONLY, unlocked_access(context));
    // If the library has opened the source already, only its own lock settings are accepted.
    if (opened < 0) opened = H5Fopen(file.c_str(), H5F_ACC_RDONLY, H5P_DEFAULT);
    const Handle source(opened, context);
    const Handle array(H5Dopen2(source, name.c_str(), H5P_DEFAULT), context);
    if (element_count(array) < elements)
      refuse(fmt::format("its source {} in {} is too small for it", name, file.string()));
    visit(array, depth + 1);
  }

  const std::string& context_;
};

}  // namespace

std::vector<Path> find_sources(hid_t array, const Path& file, const std::string& context) {
  SourceFinder finder(context);
  finder.visit(array, 0);
  finder.files.erase(file);
  return {finder.files.begin(), finder.files.end()};
}

Path file_of(hid_t object) {
  return text_from([&](char* out, size_t size) { return H5Fget_name(object, out, size); });
}

}  // namespace limn::hdf5
