// A heartbeat that lets a watchdog tell slow work from a hang. `throw_if_interrupted` calls
// `note_activity`, which covers every long loop.
#pragma once

#include <cstdint>

namespace limn {

void note_activity();
/// How often any thread has called `note_activity`.
uint64_t activity_count();

}  // namespace limn
