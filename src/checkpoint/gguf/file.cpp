#include "checkpoint/gguf/file.h"

#include <nlohmann/json.hpp>

#include "base/sizes.h"
#include "checkpoint/gguf/types.h"
#include "checkpoint/packing.h"

namespace lanefold {
namespace {

constexpr uint32_t kMaxRank = 4;
constexpr uint64_t kMaxNameBytes = 1024;
constexpr uint64_t kMaxTensorBytes = uint64_t{1} << 60;  // so that adding an offset or two cannot overflow

enum ValueType : uint32_t { u8, i8, u16, i16, u32, i32, f32, boolean, string, list, u64, i64, f64 };

/// Calls `visit` with a value of the C++ type that holds a number of `type`, if it is one.
template <class Visit>
bool visit_number_type(uint32_t type, Visit visit) {
  const auto as = [&](auto value) {
    visit(value);
    return true;
  };
  switch (type) {
    case boolean:
    case u8: return as(uint8_t{});
    case i8: return as(int8_t{});
    case u16: return as(uint16_t{});
    case i16: return as(int16_t{});
    case u32: return as(uint32_t{});
    case i32: return as(int32_t{});
    case u64: return as(uint64_t{});
    case i64: return as(int64_t{});
    case f32: return as(float{});
    case f64: return as(double{});
    default: return false;
  }
}

/// Reads from left to right. Past the end it gives zeros and empty texts, and overran() tells of it.
class Cursor {
 public:
  explicit Cursor(std::span<const std::byte> bytes) : rest_(bytes) {}

  std::span<const std::byte> take(uint64_t count) {
    overran_ = overran_ || count > rest_.size();
    if (overran_) return {};
    return std::exchange(rest_, rest_.subspan(count)).first(count);
  }
  template <class T>
  T number() {
    const std::span<const std::byte> bytes = take(sizeof(T));
    return overran_ ? T{} : load<T>(bytes.data());
  }
  std::string_view text() {
    const std::span<const std::byte> bytes = take(number<uint64_t>());
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
  }

  std::span<const std::byte> rest() const { return rest_; }
  bool overran() const { return overran_; }

 private:
  std::span<const std::byte> rest_;
  bool overran_ = false;
};

Status check_count(uint64_t count, uint64_t limit, std::string_view of) {
  if (count <= limit) return {};
  return fail(ErrorKind::bad_input, "it has {} {}, and the limit is {}", with_commas(count), of, with_commas(limit));
}

Result<std::string> read_name(Cursor& cursor) {
  const std::string_view name = cursor.text();
  TRY(check_count(name.size(), kMaxNameBytes, "bytes in a name"));
  return std::string(name);
}

Result<Gguf::List> read_list(Cursor& cursor) {
  const auto type = cursor.number<uint32_t>();
  const auto count = cursor.number<uint64_t>();
  TRY(check_count(count, kMaxGgufListItems, "items"));
  const std::span<const std::byte> start = cursor.rest();
  if (type == string) {
    for (uint64_t i = 0; i < count && !cursor.overran(); ++i) cursor.text();
  } else if (!visit_number_type(type, [&](auto item) { cursor.take(count * sizeof item); })) {
    return fail(ErrorKind::bad_input, "its items have the type {}, which is neither a number nor a text", type);
  }
  return Gguf::List{type, count, start.first(start.size() - cursor.rest().size())};
}

/// A tensor as the header describes it.
struct TensorInfo {
  std::string name;
  const GgufType* type;
  std::vector<uint64_t> shape;  // outermost first
  uint64_t offset = 0;          // from the start of the data
  uint64_t bytes = 0;           // 0 for a type that is known by name only
};

struct Header {
  Json metadata = Json::object();
  std::map<std::string, Gguf::List, std::less<>> lists;
  std::vector<TensorInfo> entries;
};

Status read_value(Cursor& cursor, const std::string& key, Header& header) {
  if (header.metadata.contains(key)) return fail(ErrorKind::bad_input, "it is given twice");
  Json& value = header.metadata[key];
  const auto type = cursor.number<uint32_t>();
  if (type == list) {
    header.lists[key] = TRY(read_list(cursor));
    value = formatted("a list of {}", header.lists[key].count);
  } else if (type == string) {
    const std::string_view text = cursor.text();
    TRY(check_count(text.size(), kMaxJsonFileBytes, "bytes"));
    value = text;
  } else if (type == boolean) {
    value = cursor.number<uint8_t>() != 0;
  } else if (!visit_number_type(type, [&](auto number) { value = cursor.number<decltype(number)>(); })) {
    return fail(ErrorKind::bad_input, "it has the unknown type {}", type);
  }
  return {};
}

Result<uint64_t> stored_bytes(const GgufType& type, const std::vector<uint64_t>& shape) {
  const std::optional<uint64_t> numbers = checked_product(shape);
  if (numbers == 0) return fail(ErrorKind::bad_input, "its shape {} has a zero dimension", shown(shape));
  if (!numbers || *numbers > kMaxTensorBytes / sizeof(float)) {
    return fail(ErrorKind::bad_input, "its shape {} is too large for any file", shown(shape));
  }
  if (type.block_columns == 0) return 0;
  const uint64_t bytes = *numbers / type.block_columns * type.block_bytes;
  if (shape.back() % type.block_columns != 0 || (type.trailing_bytes > 0 && bytes % type.trailing_bytes != 0)) {
    return fail(ErrorKind::bad_input, "its shape {} is not made of whole blocks of {}", shown(shape), type.name);
  }
  return bytes + type.trailing_bytes;
}

Status read_tensor_info(Cursor& cursor, TensorInfo& entry) {
  const auto dimensions = cursor.number<uint32_t>();
  TRY(check_count(dimensions, kMaxRank, "dimensions"));
  entry.shape.assign(std::max(dimensions, 1U), 1);
  for (uint32_t i = dimensions; i > 0; --i) entry.shape[i - 1] = cursor.number<uint64_t>();
  const auto id = cursor.number<uint32_t>();
  entry.type = find_gguf_type(id);
  if (entry.type == nullptr) {
    return refuse_format("it", formatted("GGUF type {}", id), "use a release such as Q4_K_M or Q8_0");
  }
  entry.bytes = TRY(stored_bytes(*entry.type, entry.shape));
  entry.offset = cursor.number<uint64_t>();
  return check_count(entry.offset, kMaxTensorBytes, "bytes before it");
}

Result<Header> read_header(Cursor& cursor) {
  const auto tensors = cursor.number<uint64_t>();
  const auto keys = cursor.number<uint64_t>();
  TRY(check_count(tensors, kMaxGgufTensors, "tensors"));
  TRY(check_count(keys, kMaxGgufKeys, "keys"));
  Header header;
  for (uint64_t i = 0; i < keys; ++i) {
    const std::string key = TRY(read_name(cursor));
    if (const Status read = read_value(cursor, key, header); !read) return within("key " + key, read.error());
  }
  for (uint64_t i = 0; i < tensors; ++i) {
    TensorInfo& entry = header.entries.emplace_back(TensorInfo{TRY(read_name(cursor))});
    if (const Status read = read_tensor_info(cursor, entry); !read) return within("tensor " + entry.name, read.error());
  }
  return header;
}

Status check_start(Cursor& cursor, std::string_view name) {
  if (cursor.number<uint32_t>() != load<uint32_t>("GGUF")) {
    return fail(ErrorKind::bad_input, "{} does not start with the letters GGUF; download it again", name);
  }
  const auto version = cursor.number<uint32_t>();
  if (version == 2 || version == 3 || cursor.overran()) return {};
  return fail(ErrorKind::unsupported,
              "{} is of GGUF version {}, and lanefold reads little-endian files of versions 2 and 3; convert the model "
              "again",
              name, version);
}

/// Gives where the data ends.
Result<uint64_t> check_places(std::vector<TensorInfo>& entries, uint64_t alignment, std::string_view name) {
  std::ranges::stable_sort(entries, {}, &TensorInfo::offset);
  uint64_t end = 0;
  for (const TensorInfo& entry : entries) {
    if (entry.offset < end || entry.offset % alignment != 0) {
      return fail(ErrorKind::bad_input,
                  "{} puts the tensor {} at byte {}, which is not a multiple of {} from {} on; download it again", name,
                  entry.name, with_commas(entry.offset), alignment, with_commas(end));
    }
    end = entry.offset + entry.bytes;
  }
  return end;
}

Status add_tensors(std::vector<TensorInfo> entries, std::span<const std::byte> file, size_t header_bytes, Gguf& gguf) {
  const auto alignment = static_cast<uint64_t>(gguf.metadata.size("general.alignment", 32));
  if (!std::has_single_bit(alignment)) gguf.metadata.refuse("general.alignment", "but must be a power of two");
  TRY(gguf.metadata.status());
  const uint64_t start = round_up<uint64_t>(header_bytes, alignment);
  const uint64_t promised = start + TRY(check_places(entries, alignment, gguf.name));
  if (!entries.empty() && promised > file.size()) return refuse_length(gguf.name, file.size(), promised);
  for (const TensorInfo& entry : entries) {
    const GgufType& type = *entry.type;
    Tensor tensor{type.name, type.plain, entry.shape, file.subspan(start + entry.offset, entry.bytes), gguf.owner};
    if (type.unpack != nullptr && entry.shape.size() >= 2) attach_codec(type, tensor);
    if (gguf.tensors.emplace(entry.name, std::move(tensor)).second) continue;
    return fail(ErrorKind::bad_input, "{} holds two tensors called {}; convert the model again", gguf.name, entry.name);
  }
  return {};
}

}  // namespace

std::vector<std::string_view> Gguf::texts(std::string_view key) const {
  const auto found = lists.find(key);
  if (found == lists.end() || found->second.type != string) {
    if (metadata.has(key)) metadata.refuse(key, "but must be a list of texts");
    return {};
  }
  Cursor cursor(found->second.bytes);
  std::vector<std::string_view> items(found->second.count);
  for (std::string_view& item : items) item = cursor.text();
  return items;
}

std::vector<double> Gguf::numbers(std::string_view key) const {
  const auto found = lists.find(key);
  if (found == lists.end() || found->second.type == string) {
    if (metadata.has(key)) metadata.refuse(key, "but must be a list of numbers");
    return {};
  }
  Cursor cursor(found->second.bytes);
  std::vector<double> items(found->second.count);
  visit_number_type(found->second.type, [&](auto number) {
    for (double& item : items) item = static_cast<double>(cursor.number<decltype(number)>());
  });
  return items;
}

Result<Gguf> parse_gguf(std::span<const std::byte> file, std::string name, std::shared_ptr<const void> owner) {
  Cursor cursor(file);
  TRY(check_start(cursor, name));
  Result<Header> header = read_header(cursor);
  if (cursor.overran()) {
    return fail(ErrorKind::bad_input, "{} ends inside its header, after {} bytes; download it again", name,
                with_commas(file.size()));
  }
  if (!header) return within(formatted("the header of {}", name), header.error());
  Config metadata = TRY(Config::from_json(std::move(header->metadata), name));
  Gguf gguf{std::move(name), std::move(metadata), std::move(header->lists), {}, std::move(owner)};
  TRY(add_tensors(std::move(header->entries), file, file.size() - cursor.rest().size(), gguf));
  return gguf;
}

}  // namespace lanefold
