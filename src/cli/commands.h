// Each command parses its own flags, does its work, and throws if it fails.
#pragma once

#include <string>
#include <vector>

namespace limn::cli {

/// What follows the command's name.
using Arguments = std::vector<std::string>;

void prepro(const Arguments& arguments);
void train(const Arguments& arguments);
void eval(const Arguments& arguments);
void caption(const Arguments& arguments);
void transcribe(const Arguments& arguments);
void translate(const Arguments& arguments);
void info(const Arguments& arguments);
void score(const Arguments& arguments);
void convert(const Arguments& arguments);
void run_doctor(const Arguments& arguments);
void bench(const Arguments& arguments);
void synth(const Arguments& arguments);

}  // namespace limn::cli
