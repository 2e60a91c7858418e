// A contiguous array cannot grow, and how many images will decode is known only at the end. So the
// library is given one block at the start of the file for all its records, the stream is written
// straight after that block, and the array is declared last, over the bytes already there.
#include <fmt/format.h>

#include "hdf5_library.h"
#include "limn/core/error.h"
#include "limn/data/hdf5.h"

namespace limn {
namespace {

using hdf5::check;
using hdf5::Handle;

constexpr uint64_t kRecordBytes = Hdf5Writer::kStreamOffset;

Handle create_library_file(const Path& path, std::string_view context) {
  const Handle access = hdf5::unlocked_access(context);
  check(H5Pset_meta_block_size(access, kRecordBytes), context);
  check(H5Pset_small_data_block_size(access, 0), context);
  return {H5Fcreate(path.c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, access), context};
}

}  // namespace

struct Hdf5Writer::State {
  explicit State(File& target)
      : file(target),
        context("cannot write " + file.path().string()),
        library_file(create_library_file(file.path(), context)) {}

  /// Allocates an array's space in the file without writing to it, and returns its offset.
  uint64_t declare(const std::string& name, const std::vector<int64_t>& shape, hid_t type) const {
    const std::vector<hsize_t> sizes(shape.begin(), shape.end());
    const Handle space(H5Screate_simple(static_cast<int>(sizes.size()), sizes.data(), nullptr),
                       context);
    const Handle settings(H5Pcreate(H5P_DATASET_CREATE), context);
    check(H5Pset_alloc_time(settings, H5D_ALLOC_TIME_EARLY), context);
    check(H5Pset_fill_time(settings, H5D_FILL_TIME_NEVER), context);
    // Without time stamps, equal contents make equal files.
    check(H5Pset_obj_track_times(settings, false), context);
    const Handle array(
        H5Dcreate2(library_file, name.c_str(), type, space, H5P_DEFAULT, settings, H5P_DEFAULT),
        context);
    return H5Dget_offset(array);
  }

  File& file;
  std::string context;
  Handle library_file;
  uint64_t stream_end = kRecordBytes;
};

Hdf5Writer::Hdf5Writer(File& file) {
  const auto held = hdf5::lock();
  state_ = std::make_unique<State>(file);
  // The disk space for HDF5's metadata is claimed now, so that a full disk fails this write and not
  // one inside the library.
  file.write_at(file.size(), std::vector<std::byte>(kRecordBytes - file.size()));
}

Hdf5Writer::~Hdf5Writer() = default;

void Hdf5Writer::append_to_stream(std::span<const uint8_t> bytes) {
  state_->file.write_at(state_->stream_end, std::as_bytes(bytes));
  state_->file.start_sync(state_->stream_end, bytes.size());
  state_->stream_end += bytes.size();
}

void Hdf5Writer::end_stream(const std::string& name, const std::vector<int64_t>& shape) {
  const auto held = hdf5::lock();
  const uint64_t offset = state_->declare(name, shape, H5T_NATIVE_UINT8);
  if (offset != kRecordBytes) {
    throw Error(fmt::format("{}: HDF5 {}.{} put {} at byte {}, not {}; please report this",
                            state_->context, H5_VERS_MAJOR, H5_VERS_MINOR, name, offset,
                            kRecordBytes));
  }
}

void Hdf5Writer::add(const std::string& name, const std::vector<int64_t>& shape,
                     std::span<const uint32_t> values) {
  const auto held = hdf5::lock();
  state_->file.write_at(state_->declare(name, shape, H5T_NATIVE_UINT32), std::as_bytes(values));
}

void Hdf5Writer::finish() {
  const auto held = hdf5::lock();
  state_->library_file.close(state_->context);
}

}  // namespace limn
