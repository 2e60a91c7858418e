#include "limn/weights/torch7.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>

#include "limn/core/byte_reader.h"
#include "limn/core/limits.h"
#include "mapped_file.h"

namespace limn::torch7 {
namespace {

enum Kind : int32_t {
  kNil,
  kNumber,
  kString,
  kTable,
  kInstance,
  kBoolean,
  kFunction,
  kOldSharedFunction,
  kSharedFunction
};

struct StorageType {
  std::string_view name;
  uint64_t width;
  std::optional<Element> element;
};
constexpr std::array kStorageTypes{StorageType{"Float", 4, Element::kFloat32},
                                   StorageType{"Double", 8, Element::kFloat64},
                                   StorageType{"Half", 2, Element::kFloat16},
                                   StorageType{"Byte", 1},
                                   StorageType{"Char", 1},
                                   StorageType{"Short", 2},
                                   StorageType{"Int", 4},
                                   StorageType{"Long", 8}};

/// Returns the element type of a class such as torch.FloatStorage or torch.CudaHalfTensor, or null
/// for any other class. CUDA classes are serialised as the CPU's are.
const StorageType* type_in(std::string_view name, std::string_view ending) {
  constexpr std::string_view kPackage = "torch.";
  if (!name.starts_with(kPackage) || !name.ends_with(ending)) return nullptr;
  name = name.substr(kPackage.size(), name.size() - kPackage.size() - ending.size());
  if (name == "Cuda" || name == "Cl") name = "Float";
  if (name.starts_with("Cuda")) name.remove_prefix(4);
  const auto type = std::ranges::find(kStorageTypes, name, &StorageType::name);
  return type == kStorageTypes.end() ? nullptr : &*type;
}

class Parser {
 public:
  Parser(std::string_view bytes, std::deque<Object>& objects)
      : start_(bytes.data()), in_(bytes), objects_(objects) {}

  uint64_t position() const { return in_.unread().data() - start_; }

  Value value(int depth) {
    if (depth > kMaxTorch7Depth) beyond("nesting", kMaxTorch7Depth);
    if (++values_ > kMaxTorch7Values) beyond("number of values", kMaxTorch7Values);
    switch (const auto kind = in_.next<int32_t>()) {
      case kNil:
        return {};
      case kNumber:
        return Value(in_.next<double>());
      case kString:
        return Value(std::string(text()));
      case kBoolean:
        return Value(in_.next<int32_t>() != 0);
      case kFunction:
        skip_function(depth);
        return {};
      case kTable:
      case kInstance:
      case kOldSharedFunction:
      case kSharedFunction:
        return Value(shared_object(kind, depth));
      default:
        unknown(kind);
    }
  }

 private:
  [[noreturn]] static void beyond(const char* what, int64_t limit) {
    throw Error(fmt::format("its {} is beyond the limit of {}", what, limit));
  }
  [[noreturn]] static void unknown(int32_t kind) {
    throw Error(fmt::format("no value is of the kind {}", kind));
  }

  std::string_view text() { return in_.take(in_.next<uint32_t>()); }

  /// A function is its bytecode and then its upvalues. Those must be parsed, because later values
  /// may refer to objects in them.
  void skip_function(int depth) {
    text();
    value(depth + 1);
  }

  /// Torch writes an object in full once, and after that only its reference number.
  const Object* shared_object(int32_t kind, int depth) {
    Object*& known = numbered_[in_.next<int32_t>()];
    if (known != nullptr) return known;
    Object& object = *(known = &objects_.emplace_back());
    if (kind == kTable) {
      read_fields(object, depth);
    } else if (kind == kInstance) {
      read_instance(object, depth);
    } else {
      object.class_name = "function";
      skip_function(depth);
    }
    return &object;
  }

  void read_fields(Object& object, int depth) {
    for (auto count = in_.next<uint32_t>(); count > 0; --count) {
      Value key = value(depth + 1);
      object.fields.emplace_back(std::move(key), value(depth + 1));
    }
  }

  void read_instance(Object& object, int depth) {
    const std::string_view version = text();
    object.class_name = version.starts_with("V ") ? text() : version;
    if (const StorageType* type = type_in(object.class_name, "Storage")) {
      return read_storage(object, *type);
    }
    if (type_in(object.class_name, "Tensor") != nullptr) return read_tensor(object, depth);
    object.members = value(depth + 1).object();
  }

  void read_storage(Object& object, const StorageType& type) {
    const auto count = in_.next<int64_t>();
    const uint64_t offset = position();
    in_.take(count, type.width);
    if (type.element) object.storage = StoredArray{{count}, *type.element, offset};
  }

  std::vector<int64_t> longs(uint32_t count) {
    constexpr uint32_t kMostDimensions = 64;
    if (count > kMostDimensions) beyond("number of dimensions", kMostDimensions);
    std::vector<int64_t> numbers(count);
    for (int64_t& number : numbers) number = in_.next<int64_t>();
    return numbers;
  }

  void read_tensor(Object& object, int depth) {
    const auto rank = in_.next<uint32_t>();
    const std::vector<int64_t> sizes = longs(rank);
    const std::vector<int64_t> strides = longs(rank);
    const uint64_t first = in_.next<uint64_t>() - 1;
    const Object* source = value(depth + 1).object();
    if (source == nullptr || !source->storage || rank == 0 || rank > Shape::kMaxRank) return;

    // A view that is not contiguous, or whose storage has been emptied, is left without elements.
    int64_t elements = 1;
    for (uint32_t axis = rank; axis-- > 0;) {
      if (sizes[axis] < 1 || (sizes[axis] > 1 && strides[axis] != elements)) return;
      if (__builtin_mul_overflow(elements, sizes[axis], &elements)) return;
    }
    const StoredArray& storage = *source->storage;
    const int64_t spare = storage.shape[0] - elements;
    if (spare < 0 || first > static_cast<uint64_t>(spare)) return;
    object.tensor = StoredArray{Shape(sizes), storage.element,
                                storage.offset + first * size_of(storage.element)};
  }

  const char* start_;
  ByteReader in_;
  std::deque<Object>& objects_;
  std::map<int32_t, Object*> numbered_;
  int64_t values_ = 0;
};

}  // namespace

const Object* Value::object() const {
  const auto* const* held = std::get_if<const Object*>(&held_);
  return held != nullptr ? *held : nullptr;
}

std::string_view Value::class_name() const {
  return object() != nullptr ? object()->class_name : std::string_view();
}

const std::vector<std::pair<Value, Value>>& Value::fields() const {
  static const Object empty;
  const Object* self = object() != nullptr ? object() : &empty;
  return (self->members != nullptr ? self->members : self)->fields;
}

const Value& Value::operator[](std::string_view key) const {
  static const Value nil;
  for (const auto& [name, value] : fields()) {
    if (name.text() != nullptr && *name.text() == key) return value;
  }
  return nil;
}

std::vector<Value> Value::list() const {
  std::vector<Value> values(fields().size());
  for (const auto& [key, value] : fields()) {
    const double* index = key.number();
    if (index != nullptr && *index >= 1 && *index <= static_cast<double>(values.size())) {
      values[static_cast<size_t>(*index) - 1] = value;
    }
  }
  values.erase(std::ranges::find_if(values, std::logical_not()), values.end());
  return values;
}

std::optional<StoredArray> Value::array() const {
  return object() != nullptr ? object()->tensor : std::nullopt;
}

Archive::Archive(const File& file) {
  const MappedFile mapped(file);
  Parser parser(mapped.bytes(), objects_);
  try {
    root_ = parser.value(0);
  } catch (const Error& error) {
    throw Error(fmt::format("{} cannot be read as a 64-bit Torch7 file past byte {}: {}",
                            file.path().string(), parser.position(), error.what()));
  }
}

}  // namespace limn::torch7
