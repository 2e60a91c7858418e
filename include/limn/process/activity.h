// Long work says that it is getting on, so that a watchdog can tell it from a hang. Polling for
// signals does so, which covers every long loop.
#pragma once

#include <cstdint>

namespace limn {

void note_activity();
/// How often any thread has called `note_activity`.
uint64_t activity_count();

}  // namespace limn
