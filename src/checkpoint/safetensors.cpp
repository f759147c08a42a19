#include "checkpoint/safetensors.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <nlohmann/json.hpp>

#include "base/file.h"
#include "base/json.h"
#include "base/sizes.h"

namespace lanefold {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr size_t kMaxDimensions = 8;
constexpr uint64_t kMaxDataBytes = uint64_t{1} << 60;  // so that adding the header's length cannot overflow

struct StoredType {
  std::string_view name;
  uint64_t bytes;
  std::optional<DType> type;
};

constexpr StoredType kStoredTypes[] = {
    {"F32", 4, DType::f32},
    {"F16", 2, DType::f16},
    {"BF16", 2, DType::bf16},
    {"F64", 8},
    {"F8_E4M3", 1},
    {"F8_E5M2", 1},
    {"F8_E8M0", 1},
    {"BOOL", 1},
    {"I8", 1},
    {"I16", 2},
    {"I32", 4},
    {"I64", 8},
    {"U8", 1},
    {"U16", 2},
    {"U32", 4},
    {"U64", 8},
};

/// A tensor as the header describes it. Offsets count from the end of the header.
struct Entry {
  std::string name;
  Tensor tensor;
  uint64_t begin = 0;
  uint64_t end = 0;
};

Result<std::vector<uint64_t>> read_counts(const Json& description, const char* key) {
  const auto list = description.find(key);
  if (list == description.end() || !list->is_array() || list->size() > kMaxDimensions ||
      !std::all_of(list->begin(), list->end(), [](const Json& item) { return item.is_number_unsigned(); })) {
    return fail(ErrorKind::bad_input, "its {} is not a list of at most {} whole numbers", key, kMaxDimensions);
  }
  return list->get<std::vector<uint64_t>>();
}

Result<StoredType> read_type(const Json& description) {
  const auto name = description.find("dtype");
  if (name == description.end() || !name->is_string()) return fail(ErrorKind::bad_input, "it has no dtype");
  for (const StoredType& type : kStoredTypes) {
    if (type.name == name->get_ref<const std::string&>()) return type;
  }
  return fail(ErrorKind::unsupported, "its dtype is {:.40}; use a checkpoint in F32, F16 or BF16", name->dump());
}

Result<Entry> read_entry(const std::string& name, const Json& description) {
  const StoredType type = TRY(read_type(description));
  const std::vector<uint64_t> shape = TRY(read_counts(description, "shape"));
  const std::vector<uint64_t> offsets = TRY(read_counts(description, "data_offsets"));
  const auto shown = [&](const char* key) { return description[key].dump(); };
  if (std::ranges::count(shape, 0) > 0) {
    return fail(ErrorKind::bad_input, "its shape {} has a zero dimension", shown("shape"));
  }
  const std::optional<uint64_t> elements = checked_product(shape);
  if (!elements || *elements > kMaxDataBytes / type.bytes) {
    return fail(ErrorKind::bad_input, "its shape {} is too large for any file", shown("shape"));
  }
  const uint64_t bytes = *elements * type.bytes;
  if (offsets.size() != 2 || offsets[0] > kMaxDataBytes || offsets[0] + bytes != offsets[1]) {
    return fail(ErrorKind::bad_input, "its data_offsets {} do not span the {} bytes of its shape {}",
                shown("data_offsets"), with_commas(bytes), shown("shape"));
  }
  return Entry{name, {type.name, type.type, shape}, offsets[0], offsets[1]};
}

/// In the order of their data.
Result<std::vector<Entry>> read_entries(std::string_view header_text) {
  const Json header = TRY(parse_json(header_text));
  if (!header.is_object()) return fail(ErrorKind::bad_input, "it is not a JSON object");
  std::vector<Entry> entries;
  for (const auto& [name, description] : header.get_ref<const Json::object_t&>()) {
    if (name == "__metadata__") continue;
    Result<Entry> entry = read_entry(name, description);
    if (!entry) return within(formatted("tensor {:.200}", name), entry.error());
    entries.push_back(*std::move(entry));
  }
  std::ranges::sort(entries, {}, &Entry::begin);
  uint64_t end = 0;
  for (const Entry& entry : entries) {
    if (entry.begin != end) {
      return fail(ErrorKind::bad_input, "tensor {:.200} starts at byte {}, but the data before it ends at {}",
                  entry.name, with_commas(entry.begin), with_commas(end));
    }
    end = entry.end;
  }
  return entries;
}

}  // namespace

Result<Tensors> parse_safetensors(std::span<const std::byte> file, std::string_view name) {
  uint64_t header_bytes = 0;
  if (file.size() < sizeof header_bytes) {
    return fail(ErrorKind::bad_input, "{} has only {} bytes; download it again", name, file.size());
  }
  std::memcpy(&header_bytes, file.data(), sizeof header_bytes);
  if (header_bytes > kMaxJsonFileBytes) {
    return fail(ErrorKind::bad_input,
                "{} is not a safetensors file: its header would be {} bytes, and the limit is {}; download it again",
                name, with_commas(header_bytes), in_binary_units(kMaxJsonFileBytes));
  }
  const uint64_t data_start = sizeof header_bytes + header_bytes;
  if (file.size() < data_start) {
    return fail(ErrorKind::bad_input, "{} ends {} bytes before the end of its header; download it again", name,
                with_commas(data_start - file.size()));
  }
  Result<std::vector<Entry>> entries =
      read_entries({reinterpret_cast<const char*>(file.data()) + sizeof header_bytes, header_bytes});
  if (!entries) return within(formatted("the header of {}", name), entries.error());
  const uint64_t promised = data_start + (entries->empty() ? 0 : entries->back().end);
  if (file.size() != promised) return refuse_length(name, file.size(), promised);

  Tensors tensors;
  for (Entry& entry : *entries) {
    entry.tensor.bytes = file.subspan(data_start + entry.begin, entry.end - entry.begin);
    tensors.emplace(std::move(entry.name), std::move(entry.tensor));
  }
  return tensors;
}

Result<Tensors> map_safetensors(const std::filesystem::path& path) {
  const auto file = std::make_shared<const MappedFile>(TRY(MappedFile::open(path)));
  TRY(refuse_lfs_pointer(path, file->text()));
  Tensors tensors = TRY(parse_safetensors(file->bytes(), path.string()));
  for (auto& [name, tensor] : tensors) tensor.owner = file;
  return tensors;
}

}  // namespace lanefold
