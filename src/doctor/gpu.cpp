#include "gpu.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <fstream>
#include <set>
#include <sstream>

#include "limn/core/file.h"
#include "limn/core/memory.h"

namespace limn::doctor {
namespace {

std::set<std::string> folders_of_loaded(std::string_view prefix) {
  std::set<std::string> folders;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    const Path file = line.substr(std::min(line.size(), line.find('/')));
    if (file.filename().native().starts_with(prefix)) folders.insert(file.parent_path());
  }
  return folders;
}

/// A MIG slice has an id of its own, so a lone card is taken to be ours.
const CardStatus* find_card(const GpuFacts& facts, const std::vector<CardStatus>& cards) {
  const auto found = std::ranges::find(cards, facts.uuid, &CardStatus::uuid);
  return found != cards.end() ? &*found : cards.size() == 1 ? cards.data() : nullptr;
}

void check_sharing(Check& check, const CardStatus& card, bool opened) {
  const std::string advice = "see nvidia-smi, or pick another card with ``gpuid``";
  if (card.split_by_mig) check.note("the card is split by MIG, and limn gets one slice");
  if (card.mode == CardStatus::Mode::kProhibited) {
    check.fail("its compute mode bars all processes", "ask for nvidia-smi -c DEFAULT");
  } else if (card.mode == CardStatus::Mode::kExclusive && card.processes > 0 && !opened) {
    check.fail("its compute mode allows one process, and another has it", advice);
  } else if (card.processes > 0) {
    check.warn(fmt::format("other processes are using it ({})", card.processes), advice);
  }
}

}  // namespace

Check check_libraries(const GpuFacts& facts) {
  Check check{"libraries"};
  check.note("the driver supports CUDA up to " + cuda_version_text(facts.driver_cuda));
  for (const GpuFacts::Library& library : facts.libraries) {
    check.note(fmt::format("{} {} ({})", library.name, library.version, library.path));
  }
  const std::string advice = "put one installation first in LD_LIBRARY_PATH";
  if (facts.driver_cuda / 1000 < facts.runtime_cuda / 1000) {
    check.fail("the driver is older than the runtime", "update the driver");
  }
  if (facts.cudnn_cuda / 1000 != facts.runtime_cuda / 1000) {
    check.warn("that cuDNN was built for CUDA " + cuda_version_text(facts.cudnn_cuda), advice);
  }
  if (const std::set<std::string> folders = folders_of_loaded("libcudnn"); folders.size() > 1) {
    check.warn(fmt::format("cuDNN's parts come from {}", fmt::join(folders, " and ")), advice);
  }
  return check;
}

Check check_gpu_code(const GpuFacts& facts) {
  bool machine_code = false;
  bool ptx = false;
  bool readable = true;
  std::istringstream names(facts.architectures);
  for (std::string name; names >> name;) {
    const int64_t version = std::strtol(name.c_str(), nullptr, 10);
    readable &= version > 0;  // Not "native" or "all-major".
    if (version > facts.capability) continue;
    machine_code |= !name.ends_with("-virtual") && version / 10 == facts.capability / 10;
    ptx |= !name.ends_with("-real");
  }

  Check check{"gpu_code"};
  check.note(fmt::format("the card is sm_{}, and this build has code for {}", facts.capability,
                         facts.architectures));
  const std::string advice =
      fmt::format("build again with -DCMAKE_CUDA_ARCHITECTURES={}{}", facts.capability,
                  facts.capability < 75 ? ", CUDA 12 and cuDNN 9.10 or older" : "");
  if (readable && !machine_code && !ptx) return check.fail("none of it runs on this card", advice);
  if (readable && !machine_code) check.warn("the driver has to compile it from PTX", advice);
  if (facts.capability / 10 > facts.newest_capability_in_cudnn / 10) {
    check.warn("the card is newer than this cuDNN", "install a newer cuDNN 9");
  }
  return facts.launched_kernel ? check.note("a kernel ran") : check;
}

Check check_gpu_memory(const GpuFacts& facts, const std::vector<CardStatus>& cards) {
  Check check{"gpu_memory"};
  const CardStatus* card = find_card(facts, cards);
  check.note(describe_bytes(facts.total_bytes) + " in all");
  size_t least = facts.total_bytes;
  const auto note_free = [&](const std::optional<size_t>& bytes, const char* when) {
    if (!bytes) return;
    check.note(fmt::format("{} free {}", describe_bytes(*bytes), when));
    least = *bytes;
  };
  note_free(card != nullptr ? card->free_bytes : std::nullopt, "before starting");
  note_free(facts.free_with_context, "with a context");
  note_free(facts.free_with_handles, "with the libraries' handles");
  if (least < size_t{512} << 20) {
    check.warn("that is very little", "see with nvidia-smi what has the rest");
  }
  if (card == nullptr) return check.note("NVML does not tell who else is using it");
  check_sharing(check, *card, facts.free_with_context.has_value());
  return check;
}

Check check_ecc(const GpuFacts& facts, const std::vector<CardStatus>& cards) {
  Check check{"ecc"};
  const CardStatus* card = find_card(facts, cards);
  if (card == nullptr || !card->uncorrected_errors)
    return check.note("the card reports no counters");
  check.note(
      fmt::format("{} corrected and {} uncorrected memory errors since the driver was loaded",
                  card->corrected_errors.value_or(0), *card->uncorrected_errors));
  if (*card->uncorrected_errors == 0) return check;
  return check.fail("the card may be faulty", "use another, and tell whoever looks after it");
}

}  // namespace limn::doctor
