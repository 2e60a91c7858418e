#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <optional>
#include <stdexcept>

#include "hdf5_library.h"
#include "hdf5_sources.h"
#include "limn/core/error.h"
#include "limn/core/limits.h"
#include "limn/data/hdf5.h"

namespace limn {
namespace {

using hdf5::check;
using hdf5::Handle;

/// This takes an open File, because opening one gives a clearer message than HDF5's for a wrong
/// path.
Handle open_library_file(const File& file) {
  const std::string context =
      fmt::format("{} is not a whole HDF5 file; copy it again, or remove it and run 'limn prepro'",
                  file.path().string());
  return {H5Fopen(file.path().c_str(), H5F_ACC_RDONLY, hdf5::unlocked_access(context)), context};
}

bool has_link(hid_t file, const std::string& name) {
  return H5Lexists(file, name.c_str(), H5P_DEFAULT) > 0;
}

Handle open_array(const File& file, const std::string& name, std::string_view context) {
  const Handle library_file = open_library_file(file);
  if (!has_link(library_file, name)) {
    throw Error(
        fmt::format("{} has no {}; make the file with 'limn prepro'", file.path().string(), name));
  }
  // The default cache of 1 MB drops a chunk of several images between one image and the next.
  constexpr size_t kCacheBytes = 64 << 20;
  constexpr size_t kCacheSlots = 10007;
  const Handle access(H5Pcreate(H5P_DATASET_ACCESS), context);
  check(H5Pset_chunk_cache(access, kCacheSlots, kCacheBytes, H5D_CHUNK_CACHE_W0_DEFAULT), context);
  // Otherwise a virtual data set that grows with its sources would read a missing one as zeros.
  check(H5Pset_virtual_view(access, H5D_VDS_FIRST_MISSING), context);
  return {H5Dopen2(library_file, name.c_str(), access), context};
}

std::vector<int64_t> shape_of(hid_t array, std::string_view context) {
  const Handle space(H5Dget_space(array), context);
  std::vector<hsize_t> sizes(check(H5Sget_simple_extent_ndims(space), context));
  check(H5Sget_simple_extent_dims(space, sizes.data(), nullptr), context);
  return {sizes.begin(), sizes.end()};
}

/// Checks that the chunks can be unpacked, and returns how many rows each packs together.
int64_t check_chunks(hid_t array, size_t width, const std::string& context) {
  const Handle settings(H5Dget_create_plist(array), context);
  const int filters = check(H5Pget_nfilters(settings), context);
  for (int i = 0; i < filters; ++i) {
    std::array<char, 32> name{};
    const H5Z_filter_t filter = H5Pget_filter2(settings, i, nullptr, nullptr, nullptr,
                                               name.size() - 1, name.data(), nullptr);
    if (H5Zfilter_avail(filter) > 0) continue;
    throw Error(
        fmt::format("{}: it is packed with filter {} ({}), which this HDF5 library lacks; point "
                    "HDF5_PLUGIN_PATH at that plug-in, or save the file without compression",
                    context, filter, name.data()));
  }
  if (H5Pget_layout(settings) != H5D_CHUNKED) return 1;
  std::array<hsize_t, H5S_MAX_RANK> sizes{};
  double bytes = static_cast<double>(width);
  const int rank = check(H5Pget_chunk(settings, sizes.size(), sizes.data()), context);
  for (int axis = 0; axis < rank; ++axis) bytes *= static_cast<double>(sizes.at(axis));
  if (filters > 0 && bytes > kMaxHdf5ChunkBytes) {
    throw Error(fmt::format("{}: its chunks have {:.0f} bytes, and the limit is {}", context, bytes,
                            kMaxHdf5ChunkBytes));
  }
  return filters > 0 ? static_cast<int64_t>(sizes[0]) : 1;
}

/// Returns the offset of the elements if they are contiguous in `file` itself. An external link may
/// lead to another file.
std::optional<uint64_t> plain_offset(hid_t array, const Path& file) {
  const haddr_t offset = H5Dget_offset(array);
  if (hdf5::file_of(array) != file || offset == HADDR_UNDEF || H5Dget_storage_size(array) == 0)
    return {};
  return offset;
}

}  // namespace

struct Hdf5Array::State {
  State(const Path& path, const std::string& name)
      : description(fmt::format("{} in {}", name, path.string())),
        context("cannot read " + description),
        file(path, File::Mode::kRead),
        array(open_array(file, name, context)),
        shape(shape_of(array, context)),
        offset(plain_offset(array, path)),
        watch(file, hdf5::find_sources(array, path, context)) {}

  int64_t row_elements() const {
    int64_t elements = 1;
    for (size_t axis = 1; axis < shape.size(); ++axis) elements *= shape[axis];
    return elements;
  }

  /// This takes the lock before it names HDF5's type for `T`, because that macro calls into HDF5
  /// too.
  template <class T>
  void read_through_library(int64_t first, int64_t count, T* out) const {
    const auto held = hdf5::lock();
    const hid_t type = sizeof(T) == 1 ? H5T_NATIVE_UINT8 : H5T_NATIVE_INT64;
    std::vector<hsize_t> start(shape.size());
    std::vector<hsize_t> sizes(shape.begin(), shape.end());
    start[0] = first;
    sizes[0] = count;
    const Handle from(H5Dget_space(array), context);
    check(H5Sselect_hyperslab(from, H5S_SELECT_SET, start.data(), nullptr, sizes.data(), nullptr),
          context);
    const Handle to(H5Screate_simple(static_cast<int>(sizes.size()), sizes.data(), nullptr),
                    context);
    check(H5Dread(array, type, to, from, H5P_DEFAULT, out), context);
  }

  std::string description;
  std::string context;
  File file;
  Handle array;
  std::vector<int64_t> shape;
  std::optional<uint64_t> offset;
  FileWatch watch;
  bool holds_bytes = false;
  bool is_self_contained = true;
  int64_t rows_packed_together = 1;
};

Hdf5Array::Hdf5Array(const Path& file, const std::string& name) {
  const auto held = hdf5::lock();
  state_ = std::make_unique<State>(file, name);
  const Handle type(H5Dget_type(state_->array), state_->context);
  if (H5Tget_class(type) != H5T_INTEGER || shape().empty()) {
    throw Error(description() + " is not an array of integers; make the file with 'limn prepro'");
  }
  state_->holds_bytes = H5Tget_size(type) == 1 && H5Tget_sign(type) == H5T_SGN_NONE;
  const Handle settings(H5Dget_create_plist(state_->array), state_->context);
  state_->is_self_contained = hdf5::file_of(state_->array) == file &&
                              H5Pget_layout(settings) != H5D_VIRTUAL &&
                              H5Pget_external_count(settings) == 0;
  state_->rows_packed_together = check_chunks(state_->array, H5Tget_size(type), state_->context);
}

Hdf5Array::~Hdf5Array() = default;

bool Hdf5Array::exists(const Path& file, const std::string& name) {
  const auto held = hdf5::lock();
  return has_link(open_library_file(File(file, File::Mode::kRead)), name);
}

int64_t Hdf5Array::count(const Path& file) {
  const auto held = hdf5::lock();
  H5G_info_t root{};
  check(H5Gget_info(open_library_file(File(file, File::Mode::kRead)), &root),
        "cannot read " + file.string());
  return static_cast<int64_t>(root.nlinks);
}

const std::string& Hdf5Array::description() const { return state_->description; }

const std::vector<int64_t>& Hdf5Array::shape() const { return state_->shape; }

std::string Hdf5Array::shape_text() const {
  std::string text;
  for (const int64_t size : shape()) text += (text.empty() ? "(" : ", ") + std::to_string(size);
  return text + ")";
}

int64_t Hdf5Array::rows_packed_together() const { return state_->rows_packed_together; }

const FileWatch& Hdf5Array::watch() const { return state_->watch; }

bool Hdf5Array::is_self_contained() const { return state_->is_self_contained; }

std::optional<uint64_t> Hdf5Array::offset() const { return state_->offset; }

std::vector<int64_t> Hdf5Array::read_rows(int64_t first, int64_t count) const {
  std::vector<int64_t> values(count * state_->row_elements());
  if (!values.empty()) state_->read_through_library(first, count, values.data());
  return values;
}

void Hdf5Array::read_bytes(int64_t row, int64_t count, std::span<uint8_t> bytes) const {
  if (row < 0 || row + count > shape()[0] || std::ssize(bytes) != count * state_->row_elements()) {
    throw std::invalid_argument(fmt::format("{} is {}, and has no row {} of {} bytes",
                                            description(), shape_text(), row, bytes.size()));
  }
  if (!state_->holds_bytes) {
    std::ranges::transform(read_rows(row, count), bytes.begin(), [&](int64_t value) {
      if (value >= 0 && value <= 255) return static_cast<uint8_t>(value);
      throw Error(fmt::format("{}, row {} (counting from 1), holds {}, but pixels are 0 to 255",
                              description(), row + 1, value));
    });
  } else if (state_->offset) {
    state_->file.read_at(*state_->offset + row * state_->row_elements(),
                         std::as_writable_bytes(bytes));
  } else {
    state_->read_through_library(row, count, bytes.data());
  }
}

}  // namespace limn
