#include <cstdint>
#include <cstdlib>

#include "text/reply/replies.h"

// The first byte chooses the options. After it, a byte above 127 stands for a word, which takes the fuzzer into calls
// without a corpus.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace lanefold;
  if (size == 0) return 0;
  ReplyOptions options = with_tools(kSyntaxes[data[0] % kSyntaxes.size()]);
  options.one_call = (data[0] & 8) != 0;
  options.in_reasoning = (data[0] & 16) != 0;
  if ((data[0] & 32) != 0) options.stops = {"END!", "\n\n", "<t"};
  if ((data[0] & 64) != 0) options.tools = {};

  std::string text;
  for (const uint8_t byte : std::span(data, size).subspan(1)) {
    text += byte < 128 ? std::string(1, static_cast<char>(byte)) : std::string(kReplyWords[byte % kReplyWords.size()]);
  }
  const ParsedReply whole = parse_whole(options, text);
  if (!well_ordered(whole.pieces) || whole != parse_cut(options, text, [](std::string_view) { return 1; }))
    std::abort();
  return 0;
}
