#include "text/reply/reply_parser.h"

#include "text/reply/reader.h"

namespace lanefold {
namespace {

/// The longest marker that `text` starts with, or else its first byte. Empty if that depends on text yet to come.
std::string_view first_symbol(std::string_view text, const reply::Markers& markers, bool ended) {
  size_t length = 1;
  for (const std::string_view marker : markers) {
    if (text.starts_with(marker)) {
      length = std::max(length, marker.size());
    } else if (!ended && marker.starts_with(text)) {
      return {};
    }
  }
  return text.substr(0, length);
}

}  // namespace

struct ReplyParser::State {
  explicit State(std::shared_ptr<const ReplyOptions> given)
      : options(std::move(given)),
        out(options->stops, !options->tools.empty(), !options->format.reasoning_start.empty(), options->one_call),
        reader(options->format.calls == CallSyntax::channels
                   ? reply::read_channels(options->tools, out)
                   : reply::read_tagged_reply(options->format, options->tools, options->in_reasoning, out)) {}

  void read(bool ended) {
    std::string_view rest = unread;
    while (!rest.empty() && !out.stopped()) {
      const std::string_view symbol = first_symbol(rest, reader->markers(), ended);
      if (symbol.empty()) break;
      if (reader->take(symbol) == reply::Verdict::taken) rest.remove_prefix(symbol.size());
    }
    unread.erase(0, out.stopped() ? unread.size() : unread.size() - rest.size());
  }

  std::shared_ptr<const ReplyOptions> options;
  reply::PieceWriter out;
  std::unique_ptr<reply::Reader> reader;
  std::string unread;  // between calls, at most the start of a marker
};

ReplyParser::ReplyParser(std::shared_ptr<const ReplyOptions> options)
    : state_(std::make_unique<State>(std::move(options))) {}
ReplyParser::ReplyParser(ReplyParser&&) noexcept = default;
ReplyParser& ReplyParser::operator=(ReplyParser&&) noexcept = default;
ReplyParser::~ReplyParser() = default;

std::vector<Piece> ReplyParser::push(std::string_view text) {
  state_->unread += text;
  state_->read(false);
  return state_->out.take();
}

std::vector<Piece> ReplyParser::finish() {
  state_->read(true);
  state_->reader->finish();
  state_->out.finish();
  return state_->out.take();
}

bool ReplyParser::stopped() const { return state_->out.stopped(); }
const std::optional<std::string>& ReplyParser::stop_string() const { return state_->out.stop_string(); }

}  // namespace lanefold
