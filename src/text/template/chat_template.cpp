#include "text/template/chat_template.h"

namespace lanefold {
namespace {

Failure not_written() { return fail(ErrorKind::unsupported, "this build has no chat template interpreter"); }

}  // namespace

Result<std::optional<ChatTemplate>> ChatTemplate::load(const std::filesystem::path&) { return not_written(); }
Result<ChatTemplate> ChatTemplate::from_source(std::string_view, const SpecialTokens&) { return not_written(); }
Result<Prompt> ChatTemplate::render(const Json&, const ChatOptions&) const { return not_written(); }
Result<Prompt> ChatTemplate::render(std::span<const ChatMessage>, const ChatOptions&) const { return not_written(); }

}  // namespace lanefold
