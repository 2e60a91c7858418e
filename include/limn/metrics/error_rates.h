// The character and word error rates of transcripts.
#pragma once

#include <span>

#include "limn/metrics/metrics.h"
#include "limn/text/alphabet.h"

namespace limn {

/// One step of a shortest way from a reference to a prediction. An insertion has no `expected`, and
/// a deletion no `found`.
struct Edit {
  std::string expected;
  std::string found;
};
std::vector<Edit> align(const Symbols& reference, const Symbols& prediction);

struct ErrorCounts {
  int64_t substitutions = 0;
  int64_t deletions = 0;
  int64_t insertions = 0;
  int64_t length = 0;  ///< Of the references.

  int64_t errors() const { return substitutions + deletions + insertions; }
  /// In percent.
  double rate() const;
  ErrorCounts& operator+=(const ErrorCounts& more);
};

struct ErrorRate {
  ErrorCounts total;
  std::vector<ErrorCounts> lines;

  /// The rate's 95% interval, from bootstrap samples of the lines. It is the same each time.
  std::pair<double, double> interval() const;
};

/// Each is the sum of the lines' edits over the sum of their lengths. Gaps count as characters.
struct ErrorRates {
  ErrorRate characters;
  ErrorRate words;

  void add(const Symbols& reference, const Symbols& prediction);
  /// CER and WER.
  Metrics metrics() const;
};

}  // namespace limn
