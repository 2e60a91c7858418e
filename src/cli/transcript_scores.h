// What `score` and `eval` do for transcripts.
#pragma once

#include "limn/data/caption_file.h"
#include "translation_scores.h"

namespace limn::cli {

struct TranscriptFiles {
  std::vector<Path> references;
  Path predictions;
  Path symbols;  ///< A symbol table, or empty.
  ReadOptions reading;
};
void score_transcript_files(const TranscriptFiles& files, bool json);

void eval_line_reader(Pipeline& pipeline, const SplitEval& request);

}  // namespace limn::cli
