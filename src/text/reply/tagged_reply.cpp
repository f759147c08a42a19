// A reply that is answer, but for the reasoning and the calls that markers set apart. That is all formats but
// gpt-oss's.

#include "text/reply/reader.h"

namespace lanefold::reply {
namespace {

class TaggedReply final : public Reader {
 public:
  TaggedReply(const ReplyFormat& format, const Tools& tools, bool in_reasoning, PieceWriter& out)
      : format_(format), tools_(tools), out_(out), in_reasoning_(in_reasoning) {}

  Markers markers() const override {
    if (call_) return call_->markers();
    if (in_reasoning_) return {format_.reasoning_end};
    Markers markers;
    // Once the answer has begun, "<think>" is something that it talks about.
    if (!format_.reasoning_start.empty() && !out_.has_answer()) markers.push_back(format_.reasoning_start);
    if (may_call()) markers.push_back(format_.call_start);
    return markers;
  }

  Verdict take(std::string_view symbol) override {
    if (call_) return take_in_call(symbol);
    if (symbol == (in_reasoning_ ? format_.reasoning_end : format_.reasoning_start)) {
      in_reasoning_ = !in_reasoning_;
      out_.end_section();
    } else if (in_reasoning_) {
      out_.reasoning(symbol);
    } else if (symbol == format_.call_start) {
      // Llama's marker is a special token that comes before code too, and says nothing to the user.
      begin_call(format_.calls == CallSyntax::llama ? "" : symbol);
    } else if (symbol == "{" && may_call() && format_.calls == CallSyntax::llama && !out_.has_answer()) {
      begin_call("");
      return take_in_call(symbol);
    } else {
      out_.answer(symbol);
    }
    return Verdict::taken;
  }

  void finish() override {
    if (!call_) return;
    call_->finish();
    end_call();
  }

 private:
  bool may_call() const { return !tools_.empty() && format_.calls != CallSyntax::none; }

  void begin_call(std::string_view marker) {
    doubtful_ = marker;
    calls_before_ = out_.calls();
    if (format_.calls == CallSyntax::gemma) {
      call_ = read_gemma_call(out_);
    } else if (format_.calls == CallSyntax::qwen_xml || format_.calls == CallSyntax::glm) {
      call_ = read_xml_call(format_.calls, tools_, out_);
    } else {
      call_ = read_json_calls(format_.calls, tools_, out_);
    }
  }

  Verdict take_in_call(std::string_view symbol) {
    const Verdict verdict = call_->take(symbol);
    const bool taken = verdict == Verdict::taken || verdict == Verdict::last;
    if (taken) doubtful_ += symbol;
    if (out_.calls() > calls_before_) doubtful_.clear();
    if (verdict == Verdict::last || verdict == Verdict::not_mine) end_call();
    return taken ? Verdict::taken : Verdict::again;
  }

  void end_call() {
    call_.reset();
    out_.answer(std::exchange(doubtful_, {}));
  }

  const ReplyFormat& format_;
  const Tools& tools_;
  PieceWriter& out_;
  bool in_reasoning_;
  std::unique_ptr<Reader> call_;
  std::string doubtful_;  // all that `call_` has taken, until it proves to be a call
  int calls_before_ = 0;
};

}  // namespace

std::unique_ptr<Reader> read_tagged_reply(const ReplyFormat& format, const Tools& tools, bool in_reasoning,
                                          PieceWriter& out) {
  return std::make_unique<TaggedReply>(format, tools, in_reasoning, out);
}

}  // namespace lanefold::reply
