#include "cli/input.h"

#include "base/file.h"
#include "base/log.h"

namespace lanefold {

constexpr size_t kMaxInputBytes = size_t{64} << 20;

Result<std::string> read_input(const std::string& path) {
  std::string text = TRY(path == "-" ? read_standard_input(kMaxInputBytes) : read_text_file(path, kMaxInputBytes));
  if (text.find('\r') != std::string::npos) {
    log_note(formatted("{} has CR or CRLF line ends, which are kept and give other tokens than LF alone",
                       path == "-" ? "the input" : path));
  }
  return text;
}

Status refuse_empty(std::string_view prompt) {
  if (prompt.empty()) return fail(ErrorKind::bad_input, "the prompt is empty; give the model some text");
  return {};
}

void TextFlags::declare(CommandLine& line) {
  line.text("-p,--prompt", "TEXT", prompt_, "The text");
  line.text("-f,--file", "FILE", file_, "A UTF-8 file that holds the text; - for standard input");
}

Status TextFlags::check(CommandLine& line) const {
  if (prompt_.has_value() == file_.has_value()) return line.misuse("give the text with either -p TEXT or -f FILE");
  return {};
}

Result<std::vector<TokenId>> TextFlags::encode(const Tokenizer& tokenizer, std::string_view text) const {
  Result<std::vector<TokenId>> tokens = tokenizer.encode(text, true);
  return tokens || !file_ ? std::move(tokens) : within(*file_, tokens.error());
}

}  // namespace lanefold
