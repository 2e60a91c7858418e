#include "limn/report/tensorboard.h"

#include <fmt/format.h>

#include <bit>
#include <chrono>
#include <protozero/pbf_writer.hpp>

namespace limn {
namespace {

using Message = protozero::pbf_writer;

// Field numbers from TensorFlow's event.proto and summary.proto.
enum EventField : uint32_t { kWallTime = 1, kStep, kFileVersion, kSummary = 5, kSessionLog = 7 };
enum ValueField : uint32_t { kTag = 1, kSimpleValue };
constexpr uint32_t kSummaryValue = 1;
constexpr uint32_t kSessionStatus = 1;
constexpr int32_t kStart = 1;

double now() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

/// TensorBoard reads a folder's files in the order of their names.
Path new_file_in(const Path& folder) {
  make_folder(folder);
  return folder / fmt::format("events.out.tfevents.{:.6f}.limn", now());
}

/// Computes the masked CRC-32C that the TFRecord format uses.
uint32_t masked_checksum(std::string_view bytes) {
  uint32_t crc = ~0U;
  for (const unsigned char byte : bytes) {
    crc ^= byte;
    for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ ((crc & 1) != 0 ? 0x82F63B78 : 0);
  }
  return std::rotr(~crc, 15) + 0xA282EAD8;
}

template <class Number>
std::string bytes_of(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

/// Serialises an Event, to which `fill` adds the payload.
template <class Fill>
std::string event_at(int64_t step, const Fill& fill) {
  std::string bytes;
  Message event(bytes);
  event.add_double(kWallTime, now());
  event.add_int64(kStep, step);
  fill(event);
  return bytes;
}

}  // namespace

EventFile::EventFile(const Path& folder, int64_t first_step)
    : file_(new_file_in(folder), File::Mode::kReplace) {
  append(event_at(first_step,
                  [](Message& event) { event.add_string(kFileVersion, "brain.Event:2"); }));
  append(event_at(first_step, [](Message& event) {
    Message(event, kSessionLog).add_enum(kSessionStatus, kStart);
  }));
}

void EventFile::add_scalar(const std::string& tag, int64_t step, double value) {
  append(event_at(step, [&](Message& event) {
    Message summary(event, kSummary);
    Message entry(summary, kSummaryValue);
    entry.add_string(kTag, tag);
    entry.add_float(kSimpleValue, static_cast<float>(value));
  }));
}

void EventFile::append(const std::string& event) {
  const std::string length = bytes_of<uint64_t>(event.size());
  const std::string record =
      length + bytes_of(masked_checksum(length)) + event + bytes_of(masked_checksum(event));
  file_.write_at(size_, std::as_bytes(std::span(record)));
  size_ += record.size();
}

}  // namespace limn
