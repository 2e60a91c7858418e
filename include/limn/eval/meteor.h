// METEOR 1.5 needs its authors' tables of paraphrases and synonyms, so limn runs their program and
// has no implementation of its own.
#pragma once

#include <span>

#include "limn/core/file.h"
#include "limn/metrics/metrics.h"

namespace limn {

/// Throws unless `jar` is a file.
void require_meteor_jar(const Path& jar);

/// Runs the jar with `java`, as the official COCO scorer does.
double meteor(const Path& jar, std::span<const ScoredCaption> captions, TokenizerKind tokenizer);

}  // namespace limn
