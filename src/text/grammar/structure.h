#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/json.h"
#include "text/reply/format.h"

namespace lanefold {

/// What a reply is held to. Its reasoning is always free.
struct Structure {
  struct Function {
    std::string name;
    std::shared_ptr<const Json> parameters;
  };
  enum class Reasoning { none, possible, opened };

  std::shared_ptr<const Json> answer;  // a JSON schema; null if the answer is free
  std::vector<Function> functions;     // those that it may call
  bool must_call = false;
  bool one_call = false;
  Reasoning reasoning = Reasoning::none;
};

/// The replies in `format` that have this structure, as one of XGrammar's structural tags.
Json structural_tag(const Structure& structure, const ReplyFormat& format);

}  // namespace lanefold
