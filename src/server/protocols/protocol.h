#pragma once

// A protocol reads a Job from a request's body, and writes a Transcript as a reply. Each has a file of its own.

#include <memory>
#include <string_view>

#include "server/protocols/fields.h"
#include "server/protocols/writer.h"

namespace lanefold::server {

struct Protocol {
  /// The job comes with the default settings. What is wrong is left in `body`.
  void (*read)(const Fields& body, const Defaults& defaults, Job& job);
  /// The transcript must outlive the writer.
  std::unique_ptr<Writer> (*make_writer)(const Transcript& transcript);
};

extern const Protocol kChatCompletions;
extern const Protocol kCompletions;
extern const Protocol kResponses;
extern const Protocol kMessages;
extern const Protocol kLlamaCompletion;

/// Every field's range is checked here, and nowhere later.
Result<Job> read_job(const Protocol& protocol, const Fields& body, const Defaults& defaults, std::string_view model);

template <class ProtocolWriter>
std::unique_ptr<Writer> make(const Transcript& transcript) {
  return std::make_unique<ProtocolWriter>(transcript);
}

}  // namespace lanefold::server
