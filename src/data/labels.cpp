// Messages count rows and columns from 1, as the file's own pointers do.
#include "labels.h"

#include <fmt/format.h>

#include <algorithm>

#include "limn/data/hdf5.h"
#include "limn/process/interrupt.h"
#include "pair_error.h"

namespace limn {
namespace {

constexpr int64_t kRowsAtOnce = 4096;
constexpr int64_t kMaxLabels = 4'000'000'000;

std::string place(const Hdf5Array& array, int64_t row) {
  return fmt::format("{}, row {} (counting from 1)", array.description(), row + 1);
}

/// Returns the number of words before the padding.
size_t check_row(const Hdf5Array& labels, int64_t row, std::span<const int64_t> values,
                 int32_t vocabulary_size) {
  const size_t length = std::ranges::find(values, 0) - values.begin();
  for (size_t column = 0; column < values.size(); ++column) {
    const int64_t value = values[column];
    if (value < 0 || value > vocabulary_size) {
      reject_pair(fmt::format("{}, column {}, holds {}, but the vocabulary's words are 1 to {}",
                              place(labels, row), column + 1, value, vocabulary_size));
    }
    if (column > length && value != 0) {
      reject_pair(fmt::format("{}, column {}, holds {}, but only 0 may follow the 0 in column {}",
                              place(labels, row), column + 1, value, length + 1));
    }
  }
  if (length == 0) {
    reject_pair(place(labels, row) + " is all 0, but a caption needs at least 1 word");
  }
  return length;
}

std::vector<int64_t> read_list(const Hdf5Array& array, int64_t count, std::string_view each) {
  if (array.shape() != std::vector{count}) {
    reject_pair(fmt::format("{} has the shape {}, but needs one value for each of the {} {}",
                            array.description(), array.shape_text(), count, each));
  }
  return array.read_rows(0, count);
}

void check_pointer(const Hdf5Array& array, int64_t image, int64_t value, int64_t rows) {
  if (value < 1 || value > rows) {
    reject_pair(fmt::format("{} holds {}, but the rows of /labels are 1 to {}", place(array, image),
                            value, rows));
  }
}

}  // namespace

Labels::Labels(const Path& h5_file, int64_t image_count, int32_t vocabulary_size) {
  read_words(h5_file, vocabulary_size);
  read_pointers(h5_file, image_count);
  if (Hdf5Array::exists(h5_file, "/label_length")) check_lengths(h5_file);
}

Caption Labels::caption(int64_t image, int64_t index) const {
  const int64_t row = first_rows_[image] - 1 + index;
  return Caption(words_).subspan(row_starts_[row], row_starts_[row + 1] - row_starts_[row]);
}

void Labels::read_words(const Path& h5_file, int32_t vocabulary_size) {
  const Hdf5Array labels(h5_file, "/labels");
  const std::vector<int64_t>& shape = labels.shape();
  if (shape.size() != 2 || shape[1] < 1 || shape[1] > kMaxCaptionLength) {
    reject_pair(fmt::format("{} has the shape {}, but must be (captions, 1 to {} words)",
                            labels.description(), labels.shape_text(), kMaxCaptionLength));
  }
  if (shape[0] < 0 || shape[0] > kMaxLabels / shape[1]) {
    reject_pair(fmt::format("{} has the shape {}, and the limit is {} labels in all",
                            labels.description(), labels.shape_text(), kMaxLabels));
  }
  max_length_ = static_cast<int>(shape[1]);
  // Growing would hold the labels twice for a moment. The room that stays unused is never touched.
  words_.reserve(shape[0] * max_length_);
  row_starts_.reserve(shape[0] + 1);
  for (int64_t first = 0; first < shape[0]; first += kRowsAtOnce) {
    throw_if_interrupted();
    const int64_t count = std::min(kRowsAtOnce, shape[0] - first);
    const std::vector<int64_t> block = labels.read_rows(first, count);
    for (int64_t i = 0; i < count; ++i) {
      const auto values = std::span(block).subspan(i * max_length_, max_length_);
      const size_t length = check_row(labels, first + i, values, vocabulary_size);
      for (const int64_t word : values.first(length)) words_.push_back(word - 1);
      row_starts_.push_back(std::ssize(words_));
    }
  }
}

void Labels::read_pointers(const Path& h5_file, int64_t image_count) {
  const Hdf5Array starts(h5_file, "/label_start_ix");
  const Hdf5Array ends(h5_file, "/label_end_ix");
  first_rows_ = read_list(starts, image_count, "images");
  last_rows_ = read_list(ends, image_count, "images");
  for (int64_t image = 0; image < image_count; ++image) {
    check_pointer(starts, image, first_rows_[image], row_count());
    check_pointer(ends, image, last_rows_[image], row_count());
    if (last_rows_[image] < first_rows_[image]) {
      reject_pair(fmt::format("{} holds {}, which is before its /label_start_ix of {}",
                              place(ends, image), last_rows_[image], first_rows_[image]));
    }
  }
}

void Labels::check_lengths(const Path& h5_file) const {
  const Hdf5Array array(h5_file, "/label_length");
  const std::vector<int64_t> lengths = read_list(array, row_count(), "rows of /labels");
  for (int64_t row = 0; row < row_count(); ++row) {
    const int64_t words = row_starts_[row + 1] - row_starts_[row];
    if (lengths[row] != words) {
      reject_pair(fmt::format("{} holds {}, but that row of /labels has {} words",
                              place(array, row), lengths[row], words));
    }
  }
}

}  // namespace limn
