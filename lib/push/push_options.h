// Where intervals are pushed, and as whom.
#pragma once

#include <map>

#include "base/result.h"

namespace prof {

using SeriesLabels = std::map<std::string, std::string>;

enum class PushStore : u8 { Unsaid, Pyroscope, Parca };

struct PushOptions {
  static constexpr const char* kTokenVariable = "PROF_PUSH_TOKEN";

  std::string url;  // empty when nothing is to be pushed
  PushStore store = PushStore::Unsaid;
  SeriesLabels labels;  // for every series
  std::string token_file;
  std::string token;  // from the environment; a file takes its place
  std::string user;   // with one, the token is the password of basic authentication
  std::string tenant;
  std::string ca_file;
};

// Its errors never repeat the text, which may hold a password.
Result<std::string> parse_push_url(std::string_view text);
// NAME=VALUE, by the rules that both stores have.
Status add_push_label(SeriesLabels& labels, std::string_view text);
// Text that can stand in a header.
Result<std::string> parse_header_value(std::string_view text);

// The token as it is now, or none. Its errors never repeat it.
Result<std::string> read_push_token(const PushOptions& options);

// A name that a program chose, as a store takes it: UTF-8 without control characters, and not too long.
std::string to_label_value(std::string_view raw);

}  // namespace prof
