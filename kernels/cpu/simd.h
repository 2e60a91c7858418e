// The kernels are compiled once for each instruction set, and Highway picks the widest that the
// processor has. This is what code outside them may know of the choice.
#pragma once

#include <cstdint>

namespace limn::cpu {

/// Products are made of blocks of this many rows by one panel of columns.
constexpr int kBlockRows = 6;
/// A cache line of floats, and the unit in which a product's left operand is packed.
constexpr int kRun = 16;

struct InstructionSet {
  const char* name;
  int lanes;
  int panel;  ///< As many columns as leave room in the registers for kBlockRows rows of sums.
  bool multiplies_bytes;  ///< Whether int8 products round the activations to 8 bits too.
};

InstructionSet instruction_set();

/// Multiplies and adds in registers for a millisecond or so. Returns how many operations that was.
double spin_multipliers();
/// The same in the fastest form that the products in integers use.
double spin_integer_multipliers();

/// Whether the processor has VNNI for vectors of this many 32-bit lanes.
bool has_vnni(int lanes);

}  // namespace limn::cpu
