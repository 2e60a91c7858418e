#include "limn/process/activity.h"

#include <atomic>

namespace limn {
namespace {

std::atomic<uint64_t> count{0};

}  // namespace

void note_activity() { count.fetch_add(1, std::memory_order_relaxed); }

uint64_t activity_count() { return count.load(std::memory_order_relaxed); }

}  // namespace limn
