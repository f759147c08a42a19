// gpt-oss writes a series of messages, each with a header that says what it is. The prompt has begun the first header.
//
//   <|channel|>analysis<|message|>REASONING<|end|><|start|>assistant<|channel|>final<|message|>ANSWER
//   <|channel|>commentary to=functions.NAME <|constrain|>json<|message|>ARGUMENTS<|call|>

#include "text/reply/reader.h"

namespace lanefold::reply {
namespace {

class Channels final : public Reader {
 public:
  Channels(const Tools& tools, PieceWriter& out) : tools_(tools), out_(out) {}

  Markers markers() const override { return body_ ? Markers{"<|end|>", "<|call|>"} : Markers{"<|message|>"}; }

  Verdict take(std::string_view symbol) override {
    if (!body_) {
      if (symbol == "<|message|>") {
        begin_body();
      } else {
        header_ += symbol;
      }
    } else if (symbol.size() > 1) {
      body_ = nullptr;
      out_.end_section();
    } else {
      (out_.*body_)(symbol);
    }
    return Verdict::taken;
  }

  /// A model that never wrote a header has written an answer.
  void finish() override {
    if (header_.find("<|") == std::string::npos && !header_.starts_with(" to=")) out_.answer(header_);
  }

 private:
  std::string_view word_after(std::string_view key) const {
    const size_t place = header_.find(key);
    if (place == std::string::npos) return {};
    const std::string_view rest = std::string_view(header_).substr(place + key.size());
    return rest.substr(0, rest.find_first_of(" \n<"));
  }

  void begin_body() {
    std::string_view recipient = word_after("to=");
    if (constexpr std::string_view kPrefix = "functions."; recipient.starts_with(kPrefix)) {
      recipient.remove_prefix(kPrefix.size());
    }
    if (!tools_.empty() && recipient != "assistant" && is_tool_name(recipient)) {
      out_.call(recipient);
      body_ = &PieceWriter::arguments;
    } else {
      body_ = word_after("<|channel|>") == "analysis" ? &PieceWriter::reasoning : &PieceWriter::answer;
    }
    header_.clear();
  }

  const Tools& tools_;
  PieceWriter& out_;
  std::string header_;
  void (PieceWriter::*body_)(std::string_view) = nullptr;  // null in a header
};

}  // namespace

std::unique_ptr<Reader> read_channels(const Tools& tools, PieceWriter& out) {
  return std::make_unique<Channels>(tools, out);
}

}  // namespace lanefold::reply
