#include "engine/speculation/hint_file.h"

#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <nlohmann/json.hpp>

#include "base/json.h"

namespace lanefold {
namespace {

namespace fs = std::filesystem;

/// FNV-1a, since a stored name must not depend on the standard library's hash.
class Digest {
 public:
  void add(std::span<const std::byte> bytes) {
    for (const std::byte byte : bytes) state_ = (state_ ^ std::to_integer<uint64_t>(byte)) * 0x100000001b3;
  }
  void add(std::string_view text) { add(std::as_bytes(std::span(text))); }
  std::string text() const { return formatted("{:016x}", state_); }

 private:
  uint64_t state_ = 0xcbf29ce484222325;
};

bool is_sound(const Tally& tally) {
  constexpr double kMost = 1e9;
  const auto within_range = [](double number) { return number > 0 && number < kMost; };
  return tally == Tally() ||
         (within_range(tally.tokens) && within_range(tally.cost) && tally.samples > 0 && tally.samples <= kMostSamples);
}

}  // namespace

fs::path cache_folder() {
  for (const auto& [variable, below] :
       {std::pair{"LANEFOLD_CACHE_DIR", ""}, {"XDG_CACHE_HOME", "lanefold"}, {"HOME", ".cache/lanefold"}}) {
    if (const char* value = std::getenv(variable); value != nullptr && *value != 0) return fs::path(value) / below;
  }
  return {};
}

std::string fingerprint_of(const Program& program) {
  Digest digest;
  for (const Weight& weight : program.weights()) {
    if (weight.columns == 1) continue;  // some vectors depend on the context
    const WeightPart& part = weight.parts.front();
    digest.add(formatted("{} {} {} {} {}", weight.name(), weight.experts(), weight.rows(), weight.columns,
                         part.format ? part.format->name : name_of(part.type)));
    std::vector<float> row(weight.columns);
    const std::span bytes = std::as_writable_bytes(std::span(row));
    weight.read_rows(0, 1, DType::f32, bytes.data());
    digest.add(bytes.first(std::min<size_t>(bytes.size(), 256)));
  }
  return digest.text();
}

HintFile::HintFile(const fs::path& folder, std::string_view target, std::string_view drafter, const Device& device) {
  const Json key = {{"target", target},
                    {"drafter", drafter},
                    {"backend", name_of(device.kind)},
                    {"architecture", device.architecture},
                    {"device_name", device.name},
                    {"units", device.units}};
  key_ = key.dump(-1, ' ', true, Json::error_handler_t::replace);
  Digest digest;
  digest.add(key_);
  path_ = folder / "speculation" / (digest.text() + ".json");
}

Experience HintFile::read() const {
  const Result<Json> file = read_json_file(path_);
  if (!file) return {};
  try {
    if (file->at("version") != kVersion || file->at("key") != Json::parse(key_)) return {};
    Experience experience;
    for (size_t load = 0; load < experience.size(); ++load) {
      for (size_t level = 1; level < kDraftDepths.size(); ++level) {
        const Json& tally = file->at("loads").at(load).at(std::to_string(kDraftDepths[level]));
        experience[load][level] = {tally.at("tokens"), tally.at("cost"), tally.at("samples")};
        if (!is_sound(experience[load][level])) return {};
      }
    }
    return experience;
  } catch (const Json::exception&) {
    return {};
  }
}

Status HintFile::write(const Experience& experience) const {
  Json file = {{"version", kVersion}, {"key", Json::parse(key_)}};
  for (size_t load = 0; load < experience.size(); ++load) {
    for (size_t level = 1; level < kDraftDepths.size(); ++level) {
      const auto& [tokens, cost, samples] = experience[load][level];
      file["loads"][load][std::to_string(kDraftDepths[level])] = {
          {"tokens", tokens}, {"cost", cost}, {"samples", samples}};
    }
  }
  std::error_code error;
  fs::create_directories(path_.parent_path(), error);
  const fs::path partial = formatted("{}.{}", path_.string(), gettid());
  if (!error && !(std::ofstream(partial) << file << '\n' << std::flush)) error.assign(errno, std::generic_category());
  if (!error) fs::rename(partial, path_, error);
  if (!error) return {};
  const std::string cause = error.message();
  fs::remove(partial, error);
  return fail(ErrorKind::system,
              "cannot write to {}: {}, so speculation is measured afresh in each run; set LANEFOLD_CACHE_DIR",
              path_.parent_path().string(), cause);
}

}  // namespace lanefold
