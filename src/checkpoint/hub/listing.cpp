#include "checkpoint/hub/listing.h"

#include <algorithm>
#include <cctype>
#include <nlohmann/json.hpp>

namespace lanefold::hub {
namespace {

constexpr size_t kMaxIdPartLength = 96;
constexpr size_t kMaxFileNameLength = 255;

bool is_word_letter(unsigned char letter) { return letter < 0x80 && (std::isalnum(letter) != 0 || letter == '_'); }

/// Also what needs no escaping in a URL.
bool is_plain_name(std::string_view name, size_t max_length) {
  return !name.empty() && name.size() <= max_length && is_word_letter(name.front()) && is_word_letter(name.back()) &&
         std::ranges::all_of(name,
                             [](char letter) { return is_word_letter(letter) || letter == '-' || letter == '.'; });
}

/// `name` or `folder/name`.
bool is_plain_path(std::string_view path, size_t max_length) {
  const size_t slash = path.find('/');
  if (slash == std::string_view::npos) return is_plain_name(path, max_length);
  return is_plain_name(path.substr(0, slash), max_length) && is_plain_name(path.substr(slash + 1), max_length);
}

bool is_hex(std::string_view text, size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

/// Null if `object` is not an object or has no such member.
const Json& member(const Json& object, const char* key) {
  static const Json kNull;
  return object.contains(key) ? object[key] : kNull;
}

std::string text_of(const Json& value) { return value.is_string() ? value.get<std::string>() : ""; }

Status check_file_name(std::string_view name) {
  if (is_plain_path(name, kMaxFileNameLength)) return {};
  return fail(ErrorKind::bad_input, "the model names a file '{:.200}', which is not a plain name inside its folder",
              name);
}

}  // namespace

bool is_model_id(std::string_view text) {
  // The cache spells the slash as "--".
  return is_plain_path(text, kMaxIdPartLength) && text.find("--") == std::string_view::npos &&
         text.find("..") == std::string_view::npos && !text.ends_with(".git");
}

bool is_commit(std::string_view text) { return is_hex(text, kSha1Digits); }

Status check_file(const RemoteFile& file) {
  TRY(check_file_name(file.name));
  if (is_hex(file.hash, kSha1Digits) || is_hex(file.hash, kSha256Digits)) return {};
  return fail(ErrorKind::bad_input, "the hub gives '{:.80}' as the hash of {}, which is neither SHA-1 nor SHA-256",
              file.hash, file.name);
}

Result<std::string> parse_commit(const Json& revision) {
  std::string commit = text_of(member(revision, "sha"));
  if (!is_commit(commit)) return fail(ErrorKind::bad_input, "'{:.80}' is not a commit hash", commit);
  return commit;
}

Status parse_tree_page(const Json& page, Listing& listing) {
  if (!page.is_array()) return fail(ErrorKind::bad_input, "the list of files is not an array");
  for (const Json& entry : page) {
    if (member(entry, "type") != "file") continue;
    const Json& large = member(entry, "lfs");
    const Json& contents = large.is_object() ? large : entry;
    const Json& size = member(contents, "size");
    const std::string name = text_of(member(entry, "path"));
    if (!size.is_number_unsigned()) return fail(ErrorKind::bad_input, "the file '{:.200}' has no size", name);
    listing[name] = {.name = name, .size = size.get<uint64_t>(), .hash = text_of(member(contents, "oid"))};
  }
  return {};
}

Result<std::set<std::string>> parse_shard_names(const Json& index) {
  const Json& shard_of_tensor = member(index, "weight_map");
  if (!shard_of_tensor.is_object() || shard_of_tensor.empty()) {
    return fail(ErrorKind::bad_input, "the safetensors index has no weight_map");
  }
  std::set<std::string> names;
  for (const Json& shard : shard_of_tensor) names.insert(text_of(shard));
  for (const std::string& name : names) TRY(check_file_name(name));
  return names;
}

}  // namespace lanefold::hub
