#pragma once

// A reply is read one symbol at a time: a whole marker, or else one byte. So no reader can tell how the text was cut.

#include <memory>
#include <string_view>
#include <vector>

#include "text/reply/format.h"
#include "text/reply/piece_writer.h"
#include "text/reply/tools.h"

namespace lanefold::reply {

using Markers = std::vector<std::string_view>;

enum class Verdict {
  taken,
  again,     // not taken: the reader has moved on, and will read it with other markers
  last,      // taken, and the reader is done
  not_mine,  // not taken, and the reader is done
};

class Reader {
 public:
  virtual ~Reader() = default;

  /// Those that count at this point. Each is longer than one byte.
  virtual Markers markers() const = 0;
  virtual Verdict take(std::string_view symbol) = 0;
  /// The reply has ended while this was reading.
  virtual void finish() {}
};

/// The readers of a whole reply, which give only `taken` and `again`. Their arguments must outlive them.
std::unique_ptr<Reader> read_tagged_reply(const ReplyFormat& format, const Tools& tools, bool in_reasoning,
                                          PieceWriter& out);
std::unique_ptr<Reader> read_channels(const Tools& tools, PieceWriter& out);

/// The readers of calls, which start after the format's `call_start`. If one is done before it has written a call, what
/// it took belongs to the answer.
std::unique_ptr<Reader> read_json_calls(CallSyntax syntax, const Tools& tools, PieceWriter& out);
std::unique_ptr<Reader> read_xml_call(CallSyntax syntax, const Tools& tools, PieceWriter& out);
std::unique_ptr<Reader> read_gemma_call(PieceWriter& out);

}  // namespace lanefold::reply
