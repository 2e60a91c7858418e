#pragma once

#include "limn/layout/page.h"
#include "limn/runtime/pipeline.h"
#include "limn/text/alphabet.h"

namespace limn {

/// A confidence is the mean probability of the symbols, and 0 if there are none.
struct Transcript : LineReading {
  std::vector<std::string> symbols;  ///< As a symbol table names them.
};

/// Gives one transcript for each line, which is empty for a line that has an error.
std::vector<Transcript> transcribe_each(Pipeline& pipeline, std::span<const InputLine> lines,
                                        const DecodeOptions& options,
                                        const std::stop_token& stop = {});

}  // namespace limn
