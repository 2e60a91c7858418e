// Whether an HDF5 file and a JSON file come from one run of prepro. If they do not, every label
// may be in range and still stand for the wrong word.
#pragma once

#include <span>
#include <string>

#include "catalogue.h"
#include "labels.h"
#include "limn/data/hdf5.h"
#include "limn/image/image_fingerprint.h"

namespace limn {

constexpr const char* kPairIdArray = "/pair_id";

/// Adds /pair_id, a hash of all that was prepared, and returns it for the JSON file.
std::string write_pair_id(Hdf5Writer& writer, const Vocabulary& vocabulary, int64_t max_length,
                          std::span<const CaptionedImage> images,
                          std::span<const ImageFingerprint> fingerprints);
/// The same for a hash that the caller has made.
std::string write_pair_id(Hdf5Writer& writer, uint64_t hash);
/// Empty if the file has none.
std::string read_pair_id(const Path& h5_file);

/// Compares the ids if both files have one, and otherwise the labels with the words.
void require_one_pair(const Path& h5_file, const Labels& labels, const File& json_file,
                      const Catalogue& catalogue);

}  // namespace limn
