// Lets pytest use the tokenizer of a folder. Each line of stdin is a JSON request, and gets one line of JSON.

#include <iostream>
#include <nlohmann/json.hpp>
#include <string>

#include "base/json.h"
#include "text/tokenizer/stream_decoder.h"
#include "text/tokenizer/tokenizer.h"

namespace lanefold {
namespace {

Json id_or_null(std::optional<TokenId> id) { return id ? Json(*id) : Json(); }

Json facts(const Tokenizer& tokenizer) {
  Json special = Json::array();
  Json spellings = Json::array();
  for (TokenId id = 0; static_cast<size_t>(id) < tokenizer.size(); ++id) {
    if (tokenizer.is_special(id)) special.push_back(id);
    spellings.push_back(tokenizer.spelling(id));
  }
  return {{"bos", id_or_null(tokenizer.bos())},
          {"eos", id_or_null(tokenizer.eos())},
          {"special", special},
          {"spellings", spellings}};
}

Json decode(const Tokenizer& tokenizer, const Json& request) {
  const std::vector<TokenId> ids = request.at("ids");
  const DecodeOptions options{request.value("skip_special", false), request.value("continues", false)};
  StreamDecoder decoder(tokenizer, options);
  Json deltas = Json::array();
  for (const TokenId id : ids) deltas.push_back(decoder.push(id));
  deltas.push_back(decoder.finish());
  return {{"text", tokenizer.decode(ids, options.skip_special_tokens)}, {"deltas", deltas}};
}

Result<Json> answer(const Tokenizer& tokenizer, const Json& request) {
  if (request.contains("ids")) return decode(tokenizer, request);
  if (!request.contains("text")) return facts(tokenizer);
  Prompt prompt{request.at("text")};
  if (!request.contains("literal")) return Json(TRY(tokenizer.encode(prompt.text, request.at("add_special"))));
  for (const Json& range : request.at("literal")) prompt.literal.push_back({range.at(0), range.at(1)});
  return Json(TRY(tokenizer.encode(prompt)));
}

Status serve(const char* folder) {
  const Tokenizer tokenizer = TRY(Tokenizer::load(folder));
  for (std::string line; std::getline(std::cin, line);) {
    std::cout << TRY(answer(tokenizer, TRY(parse_json(line)))).dump() << '\n';  // dump() throws on invalid UTF-8
  }
  return {};
}

}  // namespace
}  // namespace lanefold

int main(int count, char** arguments) try {
  if (count != 2) return 2;
  const lanefold::Status status = lanefold::serve(arguments[1]);
  if (!status) std::cerr << status.error().message << '\n';
  return status ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
